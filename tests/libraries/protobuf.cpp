/* pkg-config: protobuf
 * Work: a message to JSON and back, and bytes that do not parse */
#include <google/protobuf/timestamp.pb.h>
#include <google/protobuf/util/json_util.h>

#include "expect.h"

UNMOOR_CONNECTOR("protobuf");

static int work() {
    google::protobuf::Timestamp time, parsed;
    std::string json;
    time.set_seconds(86400);
    EXPECT(google::protobuf::util::MessageToJsonString(time, &json).ok() && json == "\"1970-01-02T00:00:00Z\"");
    EXPECT(google::protobuf::util::JsonStringToMessage(json, &parsed).ok() && parsed.seconds() == 86400);
    EXPECT(!parsed.ParseFromString("\xff"));
    return 0;
}

UNMOOR_EXERCISE(work);
