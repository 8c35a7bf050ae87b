#include "launches.hpp"

using namespace affinity::detail;
using namespace support;

namespace {

struct sample_launch {
    std::string_view key;
    std::string_view numbers; ///< local rank 1 of 3, and rank 5 of 7; the local rank comes first
    std::string_view others;
    std::string_view job;
};

// Written from each launcher's documents, source or output, not from the table.
constexpr std::array sample_launches{
    sample_launch{"torchrun", "LOCAL_RANK=1 LOCAL_WORLD_SIZE=3 RANK=5 WORLD_SIZE=7",
                  "TORCHELASTIC_RUN_ID=none TORCHELASTIC_RESTART_COUNT=2 MASTER_PORT=29500", "none/2/29500"},
    sample_launch{"deepspeed", "LOCAL_RANK=1 LOCAL_SIZE=3 RANK=5 WORLD_SIZE=7",
                  "CROSS_RANK=1 CROSS_SIZE=2 MASTER_PORT=29500", "29500"},
    sample_launch{"paddle", "PADDLE_LOCAL_RANK=1 PADDLE_LOCAL_SIZE=3 PADDLE_GLOBAL_RANK=5 PADDLE_GLOBAL_SIZE=7",
                  "PADDLE_MASTER=n1:6170", "n1:6170"},
    sample_launch{"horovod", "HOROVOD_LOCAL_RANK=1 HOROVOD_LOCAL_SIZE=3 HOROVOD_RANK=5 HOROVOD_SIZE=7",
                  "HOROVOD_GLOO_RENDEZVOUS_ADDR=n1 HOROVOD_GLOO_RENDEZVOUS_PORT=4711", "n1/4711"},
    sample_launch{"openmpi",
                  "OMPI_COMM_WORLD_LOCAL_RANK=1 OMPI_COMM_WORLD_LOCAL_SIZE=3 OMPI_COMM_WORLD_RANK=5 "
                  "OMPI_COMM_WORLD_SIZE=7",
                  "PMIX_RANK=5 PMIX_NAMESPACE=prterun-n1-8101@1", "prterun-n1-8101@1"},
    sample_launch{"mvapich3",
                  "MVP_COMM_WORLD_LOCAL_RANK=1 MVP_COMM_WORLD_LOCAL_SIZE=3 MVP_COMM_WORLD_RANK=5 MVP_COMM_WORLD_SIZE=7",
                  "MPI_LOCALRANKID=1 MPI_LOCALNRANKS=3", ""},
    sample_launch{"mvapich2",
                  "MV2_COMM_WORLD_LOCAL_RANK=1 MV2_COMM_WORLD_LOCAL_SIZE=3 MV2_COMM_WORLD_RANK=5 MV2_COMM_WORLD_SIZE=7",
                  "PMI_ID=5 MPIRUN_NPROCS=7", ""},
    sample_launch{"intel", "MPI_LOCALRANKID=1 MPI_LOCALNRANKS=3 PMI_RANK=5 PMI_SIZE=7", "I_MPI_HYDRA_UUID=9f2c",
                  "9f2c"},
    sample_launch{"hydra", "MPI_LOCALRANKID=1 MPI_LOCALNRANKS=3 PMI_RANK=5 PMI_SIZE=7", "PMI_FD=6", ""},
    sample_launch{"flux", "FLUX_TASK_LOCAL_ID=1 FLUX_TASK_RANK=5 FLUX_JOB_SIZE=7",
                  "FLUX_JOB_NNODES=2 FLUX_JOB_ID=f2Xq PMI_RANK=5 PMI_SIZE=7 AFFINITY_LOCAL_SIZE=3", "f2Xq"},
    sample_launch{"jsrun",
                  "JSM_NAMESPACE_LOCAL_RANK=1 JSM_NAMESPACE_LOCAL_SIZE=3 JSM_NAMESPACE_RANK=5 JSM_NAMESPACE_SIZE=7",
                  "LSB_JOBID=88 PMIX_NAMESPACE=2", "88/2"},
    sample_launch{"pals", "PALS_LOCAL_RANKID=1 PALS_LOCAL_SIZE=3 PALS_RANKID=5 PMI_SIZE=7", "PALS_APID=c0de", "c0de"},
    sample_launch{"slurm", "SLURM_LOCALID=1 SLURM_PROCID=5 SLURM_STEP_NUM_TASKS=7 SLURM_STEP_TASKS_PER_NODE=4,3",
                  "SLURM_NODEID=1 SLURM_JOB_ID=7 SLURM_STEP_ID=2 SLURM_RESTART_COUNT=1", "7/2/1"},
    sample_launch{"torch", "LOCAL_RANK=1 LOCAL_WORLD_SIZE=3 RANK=5 WORLD_SIZE=7", "MASTER_PORT=29501", "29501"},
    sample_launch{"local_size", "LOCAL_RANK=1 LOCAL_SIZE=3 RANK=5 WORLD_SIZE=7", "MASTER_PORT=29501", "29501"},
    sample_launch{"byteps", "BYTEPS_LOCAL_RANK=1 BYTEPS_LOCAL_SIZE=3", "", ""},
    sample_launch{"xla", "PJRT_LOCAL_PROCESS_RANK=1 PJRT_LOCAL_PROCESS_COUNT=3", "", ""},
    sample_launch{"pmi", "PMI_LOCAL_RANK=1 PMI_LOCAL_SIZE=3 PMI_RANK=5 PMI_SIZE=7", "", ""},
    sample_launch{"mpt", "MPT_LRANK=1", "AFFINITY_LOCAL_SIZE=3", ""},
};
static_assert(sample_launches.size() == launchers.size(), "each launcher needs a sample");

std::string words_of(const sample_launch& sample) { return fmt::format("{} {} ", sample.numbers, sample.others); }

} // namespace

TEST_CASE("each launcher gives its ranks, sizes and job, and the report names the variable") {
    for (const sample_launch& sample : sample_launches) {
        CAPTURE(sample.key);
        REQUIRE(verdict(words_of(sample)) == fmt::format("{} 1/3", sample.key));
        const launch found = launch_of(words_of(sample));
        const bool numbers_the_job = sample.numbers.find("=7") != std::string_view::npos;
        CHECK(found.world_rank == (numbers_the_job ? std::optional{5} : std::nullopt));
        CHECK(found.world_size == (numbers_the_job ? std::optional{7} : std::nullopt));
        CHECK(found.job == sample.job);
        CHECK(found.source.ends_with(fmt::format(" from {}", split(sample.numbers, '=').front())));
    }
}

TEST_CASE("a launcher's variable that is empty, negative, too large or no number is named") {
    for (const sample_launch& sample : sample_launches)
        for (const std::string_view word : split(sample.numbers, ' '))
            for (const char* bad : {"", "-1", "two", "1.5", "0x1", "99999999999"}) {
                const std::string_view name = split(word, '=').front();
                CHECK_HOLDS(verdict(words_of(sample) + fmt::format("{}={}", name, bad)),
                            fmt::format("{}=\"{}\"", name, bad));
            }
}

TEST_CASE("a rank at odds with its size names both variables") {
    for (const sample_launch& sample : sample_launches) {
        const std::string_view name = split(sample.numbers, '=').front();
        CHECK_HOLDS(verdict(words_of(sample) + fmt::format("{}=3", name)),
                    fmt::format("{} gives 3, which is at odds with the local size of 3", name));
    }
    CHECK_HOLDS(verdict(slurm_step(4, 4)), "local size of 4 from SLURM_STEP_TASKS_PER_NODE");
    CHECK_HOLDS(verdict(hydra(1, 4) + "PMI_RANK=4"), "PMI_RANK gives 4, which is at odds with the job size of 4 from "
                                                     "PMI_SIZE");
    CHECK_HOLDS(verdict(hydra(1, 4) + "PMI_SIZE=2"), "MPI_LOCALNRANKS gives 4, which is at odds with the job size");
    CHECK_HOLDS(verdict(hydra(1, 4) + "AFFINITY_LOCAL_SIZE=1"), "local size of 1 from AFFINITY_LOCAL_SIZE");
    CHECK_HOLDS(verdict("FLUX_TASK_LOCAL_ID=4 FLUX_JOB_SIZE=4"), "FLUX_TASK_LOCAL_ID gives 4");
    CHECK_HOLDS(verdict("AFFINITY_LOCAL_RANK=2 AFFINITY_LOCAL_SIZE=2"), "AFFINITY_LOCAL_RANK gives 2");
}

TEST_CASE("a value keeps its meaning with a line ending, and cannot drive the terminal") {
    CHECK(verdict(hydra(1, 4) + "MPI_LOCALRANKID=1\r MPI_LOCALNRANKS=\t4\n") == "hydra 1/4");
    CHECK_HOLDS(verdict(hydra(1, 4) + "MPI_LOCALRANKID=\x1b[2J"), "\"\\x1b[2J\"");
}

TEST_CASE("Slurm's local size is this node's entry of the step's list") {
    const std::string step = slurm_step(0, 15) + "SLURM_STEP_TASKS_PER_NODE=4(x2),3,2(x2) SLURM_NODEID=";
    int node = 0;
    for (const int size : {4, 4, 3, 2, 2}) CHECK(launch_of(step + std::to_string(node++)).local_size == size);
    CHECK_HOLDS(verdict(step + "5"), "an entry for SLURM_NODEID=5");
    CHECK_HOLDS(verdict(step + "-1"), "SLURM_NODEID=\"-1\"");
    for (const char* list : {"4(x", "4(x0)", "(x2)", "4(x2", "4(2)", "4(x-1)"})
        CHECK_HOLDS(verdict(slurm_step(0, 8) + "SLURM_STEP_TASKS_PER_NODE=" + list), "is not a list such as");
    CHECK(verdict("SLURM_LOCALID=1 SLURM_STEP_TASKS_PER_NODE=4(x2)") == "slurm 1/4");
    CHECK(verdict("SLURM_LOCALID=1 SLURM_STEP_TASKS_PER_NODE=4,3") == "slurm 1/?");
}

TEST_CASE("a local size is derived only where that is sound, and otherwise the variable to set is named") {
    CHECK(verdict("FLUX_TASK_LOCAL_ID=2 FLUX_JOB_SIZE=4 FLUX_JOB_NNODES=1") == "flux 2/4");
    CHECK(verdict("FLUX_TASK_LOCAL_ID=0 FLUX_JOB_SIZE=4 FLUX_JOB_NNODES=4") == "flux 0/1");
    CHECK(verdict("PALS_LOCAL_RANKID=1 PMI_LOCAL_SIZE=2") == "pals 1/2");
    CHECK(verdict("PALS_LOCAL_RANKID=0 PMI_SIZE=1") == "pals 0/1");
    CHECK(verdict("PALS_LOCAL_RANKID=0") == "pals 0/?");
    CHECK_THROWS_WITH_AS(
        static_cast<void>(required_local_size(launch_of("FLUX_TASK_LOCAL_ID=1 FLUX_JOB_SIZE=4 FLUX_JOB_NNODES=2"))),
        "Flux does not say how many ranks this node has. Set AFFINITY_LOCAL_SIZE, or pass an MPI communicator.",
        affinity::bad_option);
}

TEST_CASE("HPE MPT's later ranks are not each taken to be alone, and its only rank is") {
    CHECK(verdict("MPT_LRANK=1") == "mpt 1/?");
    CHECK(verdict("MPT_LRANK=0 AFFINITY_LOCAL_SIZE=2") == "mpt 0/2");
    CHECK(verdict("MPT_LRANK=0") == "none 0/1");
}

TEST_CASE("Hydra with a PMI port gives no world rank, and is still known") {
    CHECK(verdict("MPI_LOCALRANKID=1 MPI_LOCALNRANKS=2 PMI_ID=1 PMI_PORT=n1:4000") == "hydra 1/2");
}

TEST_CASE("torchrun's virtual local ranks are recovered from the global rank") {
    const std::string worker = torchrun(0, 4) + "CUDA_VISIBLE_DEVICES=2 ";
    CHECK(verdict(worker + "RANK=2") == "torchrun 2/4");
    CHECK(verdict(worker + "RANK=7 WORLD_SIZE=8 GROUP_WORLD_SIZE=2") == "torchrun 3/4");
    CHECK(verdict(worker + "RANK=4 WORLD_SIZE=8 GROUP_WORLD_SIZE=2") == "torchrun 0/4");
    // Agents of 3 and 4 workers, in an ordinary launch.
    CHECK(verdict(worker + "RANK=3 WORLD_SIZE=7 GROUP_WORLD_SIZE=2") == "torchrun 0/4");
    CHECK(verdict(worker + "RANK=2 CUDA_VISIBLE_DEVICES=0,1") == "torchrun 0/4");
}
