// usage: PROGRAM conformance|lifetime|exit|ranks|stress|no_device [doctest's options]
// The suites `ranks` and `stress` run on 4 ranks. Exits with 77, "skipped", on a machine that does not suit the suite.

#define DOCTEST_CONFIG_IMPLEMENT
#include "job.hpp"

#include <doctest/doctest.h>
#include <mpi.h>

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
    if (!collective && suite != "conformance" && suite != "lifetime" && suite != "exit" && suite != "no_device") {
        std::fputs("name a suite: conformance, lifetime, exit, ranks, stress or no_device\n", stderr);
        return 2;
    }
    if (hardware::has_device() == (suite == "no_device")) {
        std::puts(suite == "no_device" ? "skipped: there is a GPU" : "skipped: there is no GPU");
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
