#include "launches.hpp"

using namespace support;

TEST_CASE("a launcher inside a Slurm job wins over the job's stale variables") {
    for (const std::string& outer :
         {slurm_batch(), slurm_step(0, 1), slurm_step(0, 2), slurm_step(0, 1) + "SLURM_LOCALID=junk "}) {
        CHECK(verdict(outer + open_mpi(2, 4)) == "openmpi 2/4");
        CHECK(verdict(outer + hydra(2, 4)) == "hydra 2/4");
        CHECK(verdict(outer + torchrun(2, 4)) == "torchrun 2/4");
        CHECK(verdict(outer + "LOCAL_RANK=2 LOCAL_SIZE=4 CROSS_SIZE=1") == "deepspeed 2/4");
        CHECK(verdict(outer + open_mpi(0, 1)) == "openmpi 0/1");
    }
    CHECK(verdict(slurm_step(0, 1) + open_mpi(0, 1) + torchrun(2, 4)) == "torchrun 2/4");
}

TEST_CASE("Slurm's Cray plugin does not pass for PALS") {
    CHECK(verdict(slurm_step(2, 4) + "PALS_LOCAL_RANKID=2 PALS_RANKID=2 PALS_APID=7.0") == "slurm 2/4");
    CHECK(verdict(slurm_step(0, 1) + "PALS_LOCAL_RANKID=2 PALS_LOCAL_SIZE=4") == "pals 2/4");
}

TEST_CASE("a batch script or an interactive shell that runs the program directly is one process") {
    CHECK(verdict("") == "none 0/1");
    CHECK(verdict(slurm_batch()) == "none 0/1");
    CHECK(verdict("LSB_JOBID=1 PBS_JOBID=2 RANK=3") == "none 0/1");
    for (const char* special : {"-5", "-6", "4294967290", "4294967291"})
        CHECK(verdict(slurm_step(0, 4) + "SLURM_STEP_ID=" + special) == "none 0/1");
}

TEST_CASE("a Slurm step that lost its list of tasks is not taken for a batch script") {
    CHECK(verdict(slurm_batch() + "SLURM_LOCALID=2") == "slurm 2/?");
    CHECK(verdict(slurm_batch() + "SLURM_PROCID=4") == "slurm 0/?");
    CHECK(verdict(slurm_batch() + "SLURM_STEP_ID=0") == "slurm 0/?");
    CHECK_HOLDS(verdict(slurm_batch() + "SLURM_LOCALID="), "SLURM_LOCALID=\"\"");
}

TEST_CASE("torch's variables without torchrun count unless a launcher has started several ranks on the node") {
    CHECK(verdict("LOCAL_RANK=2 LOCAL_WORLD_SIZE=4") == "torch 2/4");
    CHECK(verdict(slurm_batch() + torch_script(2, 4)) == "torch 2/4");
    CHECK(verdict(slurm_step(0, 1) + torch_script(2, 4)) == "torch 2/4");
    CHECK(verdict(open_mpi(0, 1) + torch_script(0, 4)) == "torch 0/4");
    CHECK(verdict(slurm_step(2, 4) + torch_script(0, 4)) == "slurm 2/4");
    CHECK(verdict(hydra(2, 4) + "LOCAL_RANK= LOCAL_WORLD_SIZE=x") == "hydra 2/4");
}

TEST_CASE("one MPI launcher's stale variables never make another's ranks each think itself alone") {
    CHECK_HOLDS(verdict(open_mpi(0, 1) + hydra(2, 4)), "Set AFFINITY_LAUNCHER to the one that started it: openmpi or "
                                                       "hydra");
    CHECK(verdict(open_mpi(0, 1) + hydra(2, 4) + "AFFINITY_LAUNCHER=hydra") == "hydra 2/4");
    CHECK(verdict(open_mpi(0, 1) + hydra(2, 4) + "AFFINITY_LAUNCHER=openmpi") == "openmpi 0/1");
    CHECK(verdict(hydra(0, 1) + open_mpi(2, 4)) == "openmpi 2/4");
}

TEST_CASE("AFFINITY_LAUNCHER overrides the priority, in any letter case") {
    const std::string both = slurm_step(1, 2) + open_mpi(2, 4);
    CHECK(verdict(both + "AFFINITY_LAUNCHER=Slurm") == "slurm 1/2");
    CHECK(verdict(both + "AFFINITY_LAUNCHER=NONE") == "none 0/1");
    CHECK(verdict(both + "AFFINITY_LAUNCHER=") == "openmpi 2/4");
    CHECK_HOLDS(verdict(both + "AFFINITY_LAUNCHER=flux"), "FLUX_TASK_LOCAL_ID is not set");
    CHECK_HOLDS(verdict(both + "AFFINITY_LAUNCHER=mpirun"), "no such launcher. Use torchrun, deepspeed,");
}

TEST_CASE("an unknown launcher is never silently rank 0 of many") {
    for (const char* variable :
         {"PMI_SIZE=4", "PMI_RANK=0", "PMI_ID=0", "PMIX_RANK=0", "PMIX_RANK=3", "WORLD_SIZE=2", "WORLD_SIZE=two",
          "LOCAL_RANK=0", "LOCAL_RANK=-1", "LOCAL_WORLD_SIZE=4", "OMPI_COMM_WORLD_SIZE=4", "MPI_LOCALNRANKS=2",
          "PALS_RANKID=0", "ALPS_APP_PE=0", "MP_PROCS=8", "HOROVOD_SIZE=2", "AFFINITY_SHARING_COUNT=2"}) {
        const std::string sign = variable;
        CHECK_HOLDS(verdict(sign), sign.substr(0, sign.find('=') + 1));
        CHECK_HOLDS(verdict(slurm_batch() + sign), "their launcher is unknown. Set AFFINITY_LOCAL_RANK");
        CHECK(verdict(sign + " AFFINITY_LAUNCHER=none") == "none 0/1");
        CHECK(verdict(sign + " AFFINITY_LOCAL_RANK=1 AFFINITY_LOCAL_SIZE=2") == "none 1/2");
    }
    CHECK_HOLDS(verdict(slurm_step(0, 1) + "PMI_RANK=0 PMI_SIZE=4"), "PMI_SIZE=\"4\" suggests several ranks");
}

TEST_CASE("a job of one process is alone, whoever started it") {
    CHECK(verdict("PMI_RANK=0 PMI_SIZE=1") == "none 0/1");
    CHECK(verdict("LOCAL_RANK=0 RANK=0 WORLD_SIZE=1") == "none 0/1");
    CHECK(verdict("PMIX_RANK=0 PMIX_NAMESPACE=663683073 OMPI_MCA_ess=singleton") == "none 0/1");
    CHECK(verdict(slurm_step(0, 1) + "PMIX_RANK=0") == "slurm 0/1");
}

TEST_CASE("the local rank that affinity exec exports overrides no launcher") {
    CHECK(verdict("AFFINITY_LOCAL_RANK=0 AFFINITY_SHARING_COUNT=1") == "none 0/1");
    CHECK(verdict(hydra(2, 4) + "AFFINITY_LOCAL_RANK=0 AFFINITY_SHARING_COUNT=2") == "hydra 2/4");
    CHECK_HOLDS(verdict("AFFINITY_LOCAL_RANK=2"), "a meeting needs AFFINITY_LOCAL_SIZE");

    const auto under_flux = launch_of("FLUX_TASK_LOCAL_ID=1 FLUX_TASK_RANK=5 FLUX_JOB_SIZE=8 FLUX_JOB_NNODES=2 "
                                      "FLUX_JOB_ID=f2Xq AFFINITY_LOCAL_SIZE=4 AFFINITY_LOCAL_RANK=1");
    CHECK(under_flux.job == "f2Xq");
    CHECK(under_flux.world_rank == 5);
}

TEST_CASE("a local rank and size, or a name and a size, override any launcher") {
    const std::string given = "AFFINITY_LOCAL_RANK=1 AFFINITY_LOCAL_SIZE=2";
    CHECK(verdict(slurm_step(0, 1) + given) == "none 1/2");
    CHECK(verdict(hydra(0, 2) + "MPI_LOCALRANKID=junk " + given) == "none 1/2");
    CHECK(launch_of(hydra(0, 2) + given).world_rank == std::nullopt);
    CHECK(verdict(open_mpi(0, 1) + "AFFINITY_MEETING_NAME=farm AFFINITY_LOCAL_SIZE=3") == "none ?/3");
    CHECK(verdict(hydra(1, 2) + "AFFINITY_MEETING_NAME=pods") == "hydra 1/2");
    CHECK_HOLDS(verdict("AFFINITY_MEETING_NAME=farm"), "Set the one that is missing");
    CHECK_HOLDS(verdict("AFFINITY_LOCAL_SIZE=3"), "Set the one that is missing");
}
