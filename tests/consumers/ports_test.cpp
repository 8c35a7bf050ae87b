// The porting guide's code, on the simulator. Run on 5 ranks.

#include <affinity/all.hpp>

#define DOCTEST_CONFIG_IMPLEMENT
#include <doctest/doctest.h>
#include <mpi.h>

#include <string>

namespace {

int simulated_gpus = 4;

affinity_status create_simulated(int group, int communicator, const char* options, affinity_context** context,
                                 affinity_error* error) {
    const std::string all = "simulated_gpus=" + std::to_string(simulated_gpus) + " " + (options ? options : "");
    return affinity_create(group, communicator, all.c_str(), context, error);
}

} // namespace

#define affinity_create create_simulated
#include "../../examples/ports/library.hpp"
#include "../../examples/ports/program.hpp"

namespace {

int world_rank() {
    int rank = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    return rank;
}

/// Checks each thread's ordinal on each of the four followers.
void check_mapping(const std::string& choice, int gpu_count, const std::vector<std::vector<int>>& expected) {
    CAPTURE(choice);
    simulated_gpus = gpu_count;
    port::gpus gpus;
    gpus.place(world_rank() == 0, choice, static_cast<int>(expected[0].size()), 0);
    std::vector<int> ordinals;
    for (const int index : gpus.device_of_thread) ordinals.push_back(gpus.ordinals.at(static_cast<std::size_t>(index)));
    CHECK(ordinals ==
          (world_rank() == 0 ? std::vector<int>{} : expected.at(static_cast<std::size_t>(world_rank() - 1))));
}

} // namespace

TEST_CASE("the program's port maps threads as the guide says") {
    check_mapping("0:1", 4, {{0, 0}, {1, 1}, {0, 0}, {1, 1}});
    check_mapping("0,1", 4, {{0, 1, 0, 1}, {0, 1, 0, 1}, {0, 1, 0, 1}, {0, 1, 0, 1}});
    check_mapping("0,1,2,3", 4, {{0}, {0}, {0}, {0}});
    check_mapping("0,0,1:2", 4, {{0, 0, 1, 0}, {2, 2, 2, 2}, {0, 0, 1, 0}, {2, 2, 2, 2}});
    check_mapping("default", 2, {{0}, {0}, {1}, {1}});
    check_mapping("--j", 8, {{0, 1, 0, 1}, {2, 3, 2, 3}, {4, 5, 4, 5}, {6, 7, 6, 7}});
    for (const char* choice : {"0::1", ":1", "0,", "0-3", "1 2", "0:9"})
        CHECK_THROWS_AS(check_mapping(choice, 4, {{0, 0}}), std::runtime_error);
}

TEST_CASE("the program's port gives each follower its share, less the headroom") {
    constexpr std::size_t megabyte = 1000 * 1000;
    constexpr std::size_t half = std::size_t{8} << 30;
    simulated_gpus = 2;
    port::gpus gpus;
    gpus.place(world_rank() == 0, "", 4, 100 * megabyte);
    const auto shares = gpus.share_free_memory();
    REQUIRE(shares.size() == (world_rank() == 0 ? 0 : 1));
    if (shares.empty()) return;
    CHECK(gpus.sharing_counts == std::vector<int>{2});
    CHECK(shares[0] <= half - 900 * megabyte);
    CHECK(shares[0] > half - 1500 * megabyte); // the simulated contexts take some
}

TEST_CASE("the library's port divides a GPU by need, and allocates within the budget") {
    constexpr std::size_t gib = std::size_t{1} << 30;
    simulated_gpus = 1;
    const bool has_work = world_rank() == 3;
    port::share_gpus(MPI_COMM_WORLD, has_work ? 100 * gib : gib / 4);
    CHECK((has_work ? port::largest_block() > 10 * gib : port::largest_block() < gib));
    CHECK(port::lanes_that_fit(4) == (has_work ? 4 : 1));

    const port::lane lane;
    CHECK(lane.get<void*>(affinity_lane_blas) != nullptr);
    const std::size_t largest = port::largest_block();
    void* const block = port::allocate(largest);
    CHECK_THROWS_AS(port::allocate(largest), std::bad_alloc);
    port::deallocate(block);
    CHECK(port::largest_block() == largest);
    MPI_Barrier(MPI_COMM_WORLD);
    port::trim();
}

int main(int argc, char** argv) {
    MPI_Init(&argc, &argv);
    const int status = doctest::Context{argc, argv}.run();
    MPI_Finalize();
    return status;
}
