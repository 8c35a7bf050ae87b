#include "layouts.hpp"

namespace layouts {
namespace {

TEST_CASE("ranks that each see their own GPU as ordinal 0 do not share") {
    CHECK(sharers(node({{0}, {1}, {2}, {2}})) == numbers{1, 1, 2, 2});
}

TEST_CASE("a UUID and a PCI address compare by value") {
    snapshot job = node({{0}, {0}});
    job.ranks[1].devices[0].uuid = "000000A1";
    job.ranks[1].devices[0].pci = "00000000:A1:00.0";
    CHECK(sharers(job) == numbers{2, 2});
}

TEST_CASE("one differing part of the identity makes two devices") {
    snapshot job = node({{0}, {0}});
    device_info& other = job.ranks[1].devices[0];
    SUBCASE("a MIG slice") { other.uuid = "MIG-000000b2"; }
    SUBCASE("the PCI domain") { other.pci = "0001:a1:00.0"; }
    SUBCASE("an AMD partition") { other.partition = 1; }
    CHECK(sharers(job) == numbers{1, 1});
    CHECK(codes(job) == "peer_hidden");
}

TEST_CASE("placeholder UUIDs leave identity to the PCI address") {
    snapshot job = node({{0}, {0}, {1}});
    job.ranks[0].devices[0].uuid = "GPU-00000000-0000-0000-0000-000000000000";
    job.ranks[1].devices[0].uuid = job.ranks[2].devices[0].uuid = "GPU-XX00000000000000";
    CHECK(sharers(job) == numbers{2, 2, 1});
}

TEST_CASE("a rank that knows only part of a device's identity still shares it") {
    snapshot job = node({{0}, {0}, {0}, {1}});
    job.ranks[0].devices[0].uuid.clear();
    job.ranks[1].devices[0].pci.clear();
    CHECK(sharers(job) == numbers{3, 3, 3, 1});
}

TEST_CASE("a device that may be any of several others shares their memory") {
    snapshot job = node({{0}, {0}});
    SUBCASE("one rank knows nothing of it") { job.ranks[0].devices[0].uuid = job.ranks[0].devices[0].pci = ""; }
    SUBCASE("one knows only the UUID, the other only the address") {
        job.ranks[0].devices[0].uuid = job.ranks[1].devices[0].pci = "";
    }
    CHECK(sharers(job) == numbers{2, 2});
    CHECK(budgets_mib(job) == numbers{38912, 38912});
    CHECK(contains(codes(job), "identity_uncertain"));
}

TEST_CASE("a slice with no UUID is counted with every slice of its card, and with no other card") {
    snapshot job = node({{0}, {0}, {0}, {1}});
    job.ranks[1].devices[0].uuid = "MIG-b2";
    job.ranks[2].devices[0].uuid.clear();
    CHECK(sharers(job) == numbers{3, 3, 3, 1});
}

TEST_CASE("identical entries match by position when all ranks list equally many") {
    const snapshot job = node({{0, 0}, {0, 0}});
    CHECK(ordinals(job) == table{{0}, {1}});
    CHECK(sharers(job) == numbers{1, 1});
    CHECK(codes(job) == "identity_uncertain");
}

TEST_CASE("all users of identical entries count as sharers when the lists differ in length") {
    const snapshot job = node({{0, 0, 0}, {0}, {0, 0}});
    CHECK(sharers(job) == numbers{3, 3, 3});
    CHECK(budgets_mib(job) == numbers{25940, 25940, 25940});
}

TEST_CASE("a node is its boot id, and its host name only without one") {
    snapshot job = node({{0}, {0}});
    job.ranks[1].hostname = "container";
    CHECK(sharers(job) == numbers{1, 1});
    job.ranks[0].boot_id = "8f0c";
    job.ranks[1].boot_id = "8F0C\n";
    CHECK(sharers(job) == numbers{2, 2});
    job.ranks[1].hostname = "n1";
    job.ranks[1].boot_id = "77aa";
    CHECK(sharers(job) == numbers{1, 1});
}

} // namespace
} // namespace layouts
