// usage: PROGRAM SUITE [doctest's options]
// The suites `ranks` and `stress` run on 4 ranks. Exits with 77, "skipped", on a machine that does not suit the suite.

#define DOCTEST_CONFIG_IMPLEMENT
#include "job.hpp"

#include <doctest/doctest.h>
#include <mpi.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <string>

int hardware::own_rank() {
    int rank = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    return rank;
}

std::uint64_t hardware::sum_over_ranks(std::uint64_t value) {
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
    return value;
}

int main(int argc, char** argv) {
    const std::string suite = argc > 1 ? argv[1] : "";
    const bool collective = suite == "ranks" || suite == "stress";
    constexpr std::array suites{"conformance",   "lifetime", "charges", "contexts", "two_gpus",
                                "green_context", "exit",     "ranks",   "stress",   "no_device"};
    if (std::find(suites.begin(), suites.end(), suite) == suites.end()) {
        std::fputs("name one of these suites:\n", stderr);
        for (const char* name : suites) std::fprintf(stderr, "  %s\n", name);
        return 2;
    }
    if (const char* reason = hardware::reason_to_skip(suite)) {
        std::printf("skipped: %s\n", reason);
        return 77;
    }
    int threading = 0;
    if (collective) MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &threading);
    doctest::Context tests{argc, argv};
    tests.addFilter("test-suite", suite.c_str());
    const int status = tests.run();
    if (collective && status != 0) MPI_Abort(MPI_COMM_WORLD, status);
    if (collective) MPI_Finalize();
    return status;
}
