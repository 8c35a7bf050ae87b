#include "layouts.hpp"

#include <affinity/core/placement/snapshot_json.hpp>
#include <affinity/core/placement/wire.hpp>

namespace layouts {
namespace {

rank_record record_with_every_field() {
    return {7,
            std::string{"n\0\"1", 4},
            "boot",
            {0, 3},
            {{2, "GPU-a", "0000:17:00.0", 1, "A100", 80 * gib, 70 * gib, gib, 3, compute_mode::exclusive, true, true}},
            {.devices = 2,
             .spread = true,
             .gpu = "2,2",
             .threads = 8,
             .weights = {0.1, 2},
             .sharing = false,
             .headroom = "2GiB",
             .headroom_per_thread = "1%",
             .fraction = 0.3,
             .cap = 12345,
             .integrated = false},
            {2},
            {{"host", gib}},
            "CUDA",
            "Slurm",
            "masks",
            "fault",
            true,
            true};
}

TEST_CASE("a record crosses the wire unchanged, whatever padding follows") {
    const rank_record sent = record_with_every_field();
    const rank_record received = decode(encode(sent) + std::string(9, '\0'));
    CHECK(snapshot_json({{received}}) == snapshot_json({{sent}}));
    CHECK(received.hostname == sent.hostname);
    CHECK(received.wishes.weights == sent.wishes.weights);
    CHECK(received.devices.at(0).held_bytes == gib);
}

TEST_CASE("a record that is cut short, or from another release, is refused") {
    std::string bytes = encode(record_with_every_field());
    for (std::size_t length = 0; length < bytes.size(); ++length)
        REQUIRE_THROWS_AS(static_cast<void>(decode(bytes.substr(0, length))), group_error);
    ++bytes[1];
    CHECK_THROWS_AS(static_cast<void>(decode(bytes)), group_error);
}

TEST_CASE("a record with a size past the limit is refused") {
    CHECK_THROWS_AS(static_cast<void>(decode(encode({.devices = {{.total_bytes = largest_size + 1}}}))), group_error);
}

} // namespace
} // namespace layouts
