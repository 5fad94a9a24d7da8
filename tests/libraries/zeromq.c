/* pkg-config: libzmq
 * Work: a message over TCP, and an address that is malformed */
#include <zmq.h>

#include "expect.h"

UNMOOR_CONNECTOR("zeromq");

static void *context;

static int work(void) {
    char address[64], message[6] = "";
    size_t size = sizeof address;
    context = zmq_ctx_new();
    void *inbox = zmq_socket(context, ZMQ_PULL), *outbox = zmq_socket(context, ZMQ_PUSH);
    EXPECT(zmq_bind(inbox, "nowhere") == -1 && zmq_bind(inbox, "tcp://127.0.0.1:*") == 0);
    zmq_getsockopt(inbox, ZMQ_LAST_ENDPOINT, address, &size);
    zmq_connect(outbox, address);
    zmq_send(outbox, "hello", 6, 0);
    EXPECT(zmq_recv(inbox, message, sizeof message, 0) == 6 && !strcmp(message, "hello"));
    return zmq_close(inbox) || zmq_close(outbox);
}

static int end_context(void) { return context ? zmq_ctx_term(context) : 0; }

UNMOOR_RELEASE_HOOK(end_context);
UNMOOR_EXERCISE(work);
