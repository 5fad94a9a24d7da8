/* pkg-config: libcurl
 * Work: a request over TLS, and one whose certificate is refused */
#include <curl/curl.h>

#include "expect.h"

UNMOOR_CONNECTOR("libcurl");

static size_t discard(char *bytes, size_t size, size_t count, void *unused) {
    (void)bytes, (void)unused;
    return size * count;
}

static CURLcode get(const char *url, const char *authority) {
    CURL *request = curl_easy_init();
    curl_easy_setopt(request, CURLOPT_URL, url);
    curl_easy_setopt(request, CURLOPT_PROXY, "");
    curl_easy_setopt(request, CURLOPT_CAINFO, authority);
    curl_easy_setopt(request, CURLOPT_CAPATH, NULL);
    curl_easy_setopt(request, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(request, CURLOPT_WRITEFUNCTION, discard);
    CURLcode result = curl_easy_perform(request);
    curl_easy_cleanup(request);
    return result;
}

static int work(void) {
    char url[100];
    const char *web = getenv("UNMOOR_TEST_WEB");
    int length = (int)strcspn(web, ",");
    snprintf(url, sizeof url, "https://%.*s/", length, web);
    EXPECT(get(url, web + length + 1) == CURLE_OK);
    EXPECT(get(url, NULL) == CURLE_PEER_FAILED_VERIFICATION);
    return 0;
}

UNMOOR_EXERCISE(work);
