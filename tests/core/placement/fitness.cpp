#include "layouts.hpp"

namespace layouts {
namespace {

/// `ranks` ranks that all see GPUs of these sizes in GiB.
snapshot sized_node(std::size_t ranks, const numbers& sizes) {
    numbers all(sizes.size());
    std::iota(all.begin(), all.end(), 0);
    return with_devices(node(table(ranks, all)), [&](device_info& device) {
        device.total_bytes = static_cast<std::size_t>(sizes[static_cast<std::size_t>(device.ordinal)]) * gib;
    });
}

/// Other processes hold this many GiB of each 80 GiB GPU.
snapshot busy_node(std::size_t ranks, const numbers& used) {
    return with_devices(sized_node(ranks, numbers(used.size(), 80)), [&](device_info& device) {
        device.used_bytes = static_cast<std::size_t>(used[static_cast<std::size_t>(device.ordinal)]) * gib;
    });
}

TEST_CASE("a display card is passed over, wherever it is listed, with a note that names the override") {
    CHECK(ordinals(sized_node(4, {2, 32, 32})) == table{{1}, {1}, {2}, {2}});
    CHECK(ordinals(sized_node(3, {32, 32, 2})) == table{{0}, {0}, {1}});
    CHECK(codes(sized_node(4, {2, 32, 32})) == "shared_device device_passed_over");
    for (const char* part : {"a display card (0000:a1:00.0, 2.00 GiB)", "AFFINITY_ANY_GPU=1"})
        CHECK(contains(text_of(sized_node(1, {2, 32}), "device_passed_over"), part));
    CHECK(ordinals(with(sized_node(1, {2, 32, 32}), {.spread = true})) == table{{1, 2}});
}

TEST_CASE("a smaller compute GPU or a small slice is no display card") {
    CHECK(ordinals(sized_node(2, {16, 80})) == table{{0}, {1}});
    CHECK(ordinals(sized_node(2, {8, 24})) == table{{0}, {1}});
    CHECK(ordinals(sized_node(2, {4, 15})) == table{{1}, {1}});
    CHECK(ordinals(with_devices(sized_node(2, {5, 20}),
                                [](device_info& device) { device.uuid.replace(0, 3, "MIG"); })) == table{{0}, {1}});
}

TEST_CASE("an explicit choice, the override and the only GPU win over fitness") {
    for (const options& wishes : {options{.gpu = "0"}, options{.any_gpu = true}}) {
        CHECK(ordinals(with(sized_node(1, {2, 32}), wishes)) == table{{0}});
        CHECK(codes(with(sized_node(1, {2, 32}), wishes)).empty());
        CHECK(ordinals(with(busy_node(1, {70, 0}), wishes)) == table{{0}});
    }
    CHECK(codes(sized_node(1, {2})).empty());
    CHECK(ordinals(busy_node(1, {79})) == table{{0}});
}

TEST_CASE("a rank that is left with a display card gets it, and a warning") {
    const snapshot job = with(sized_node(2, {2, 32}), {.sharing = false});
    CHECK(ordinals(job) == table{{0}, {1}});
    CHECK(codes(job) == "unfit_device");
}

TEST_CASE("an integrated GPU is passed over only beside a discrete one, even a smaller one") {
    snapshot job =
        with_devices(sized_node(2, {64, 8}), [](device_info& device) { device.integrated = device.ordinal == 0; });
    CHECK(ordinals(job) == table{{1}, {1}});
    CHECK(ordinals(with(job, {.integrated = true})) == table{{0}, {1}});
}

TEST_CASE("a GPU under a quarter free is passed over while another has twice as much") {
    CHECK(ordinals(busy_node(2, {61, 40})) == table{{1}, {1}});
    CHECK(codes(busy_node(2, {61, 0})) == "shared_device device_passed_over");
    CHECK(ordinals(busy_node(2, {60, 0})) == table{{0}, {1}});
    CHECK(ordinals(busy_node(2, {61, 42})) == table{{0}, {1}});
    CHECK(ordinals(busy_node(1, {79, 41})) == table{{1}});
}

TEST_CASE("clearly more free memory breaks ties, after distance") {
    CHECK(ordinals(busy_node(1, {30, 0, 0})) == table{{1}});
    CHECK(ordinals(busy_node(1, {1, 0})) == table{{1}});
    CHECK(ordinals(busy_node(1, {31, 30})) == table{{0}});
    CHECK(ordinals(sized_node(1, {8, 16})) == table{{1}});
    snapshot job = with_devices(busy_node(1, {30, 0}), [](device_info& device) { device.numa = device.ordinal; });
    job.ranks[0].numa = {0};
    CHECK(ordinals(job) == table{{0}});
}

TEST_CASE("a rank can ask for all GPUs that are fit") {
    CHECK(ordinals(with(sized_node(2, {2, 32, 32}), {.devices = read_device_count("All")})) == table{{1, 2}, {1, 2}});
}

TEST_CASE("a refusal says so where two masks apply one on top of the other") {
    snapshot job = node({{}});
    job.ranks[0].masks = R"(ROCR_VISIBLE_DEVICES="1" CUDA_VISIBLE_DEVICES="1")";
    job.ranks[0].backend = "HIP";
    CHECK(contains(text_of(job, "no_device"), "env -u CUDA_VISIBLE_DEVICES"));
    job.ranks[0].backend = "CUDA";
    CHECK(contains(text_of(job, "no_device"), "Ask for enough GPUs"));
}

TEST_CASE("memory that the job's own ranks hold is never another's") {
    snapshot job = busy_node(2, {70, 0});
    job.ranks[0].devices[0].processes = {{.pid = 11, .name = "solver", .bytes = 70 * gib}};
    job.ranks[1].devices[0].processes = {{.pid = 11, .bytes = 70 * gib, .own = true}};
    for (rank_record& record : job.ranks) record.devices[0].free_bytes = 10 * gib;
    CHECK(ordinals(job) == table{{0}, {1}});
    CHECK(codes(job).empty());
}

TEST_CASE("free memory decides only where it was read before placement") {
    snapshot job = with_devices(node({{0, 1}}),
                                [](device_info& device) { device.free_bytes = (device.ordinal == 0 ? 10 : 79) * gib; });
    CHECK(ordinals(job) == table{{1}});
    SUBCASE("it was measured afterwards") { job.ranks[0].measured = true; }
    SUBCASE("the other GPU was not read") { job.ranks[0].devices[1].free_bytes.reset(); }
    SUBCASE("the rank holds it") { job.ranks[0].devices[0].held_bytes = 60 * gib; }
    SUBCASE("the reading from before says otherwise") { job.ranks[0].devices[0].used_bytes = 0; }
    CHECK(ordinals(job) == table{{0}});
}

TEST_CASE("the contexts in a snapshot of 1.0.0 do not make a GPU look full") {
    snapshot job = sized_node(8, {4, 4});
    for (rank_record& record : job.ranks)
        record.devices[record.rank < 4 ? 0 : 1].free_bytes = (record.rank < 4 ? 900 : 2100) * mib;
    CHECK(sharers(job) == numbers(8, 4));
}

TEST_CASE("ranks that exchange nothing ignore the readings, unless there is one") {
    snapshot job = busy_node(2, {70, 0});
    for (rank_record& record : job.ranks) record.estimated = true;
    CHECK(ordinals(job) == table{{0}, {1}});
    job.ranks.pop_back();
    CHECK(ordinals(job) == table{{1}});
}

TEST_CASE("an exclusive GPU that another process has is passed over, or warned of") {
    snapshot job =
        with_devices(busy_node(1, {0, 0}), [](device_info& device) { device.mode = compute_mode::exclusive; });
    job.ranks[0].devices[0].processes = {{.pid = 7}};
    CHECK(ordinals(job) == table{{1}});
    CHECK(codes(with(job, {.gpu = "0"})) == "device_taken");
    SUBCASE("under MPS") { job.ranks[0].devices[0].mps = true; }
    SUBCASE("by the rank itself") { job.ranks[0].devices[0].processes[0].own = true; }
    CHECK(ordinals(job) == table{{0}});
}

TEST_CASE("ranks keep to the scheduler's grant, and the other GPUs are not called idle") {
    snapshot job = sized_node(2, {80, 80, 80});
    for (rank_record& record : job.ranks) record.granted = {1};
    CHECK(ordinals(job) == table{{1}, {1}});
    CHECK(codes(job) == "shared_device");
    CHECK(contains(text_of(with(job, {.devices = 2}), "no_device"), "the scheduler gave the job 1"));
    CHECK(codes(with(job, {.gpu = "1:2"})) == "device_not_granted");
}

TEST_CASE("the nearest GPU is one on the rank's CPUs, then on its NUMA node, then on its socket") {
    snapshot job = node({{0, 1, 2, 3}});
    rank_record& rank = job.ranks[0];
    rank.cpus = "8-15,72-79";
    rank.numa = {0};
    rank.sockets = {0};
    const std::array<std::tuple<const char*, int, int>, 4> places{
        {{"48-63", 3, 1}, {"16-31", 1, 0}, {"0-7,64-71", 0, 0}, {"8-15", 0, 0}}};
    for (std::size_t gpu = 0; gpu < places.size(); ++gpu)
        std::tie(rank.devices[gpu].cpus, rank.devices[gpu].numa, rank.devices[gpu].socket) = places.at(gpu);
    for (int nearest = 3; nearest >= 0; --nearest) {
        CHECK(ordinals(job) == table{{nearest}});
        rank.devices.pop_back();
    }
}

TEST_CASE("a rank on a NUMA node with no GPU gets one of its own socket") {
    snapshot job = with_devices(node(table(2, {0, 1, 2, 3})), [](device_info& device) {
        device.numa = std::array{1, 2, 5, 7}.at(static_cast<std::size_t>(device.ordinal));
        device.socket = *device.numa / 4;
    });
    for (rank_record& record : job.ranks) record.numa = {4 * record.rank};
    CHECK(ordinals(job) == table{{0}, {1}}); // a snapshot of 1.0.0 has no sockets
    for (rank_record& record : job.ranks) record.sockets = {record.rank};
    CHECK(ordinals(job) == table{{0}, {2}});
}

} // namespace
} // namespace layouts
