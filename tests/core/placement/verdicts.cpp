#include "layouts.hpp"

#include <affinity/core/placement/map_report.hpp>

namespace layouts {
namespace {

/// GPU g is on NUMA node `gpu_numa[g]`, and rank r's CPUs on `rank_numa[r]`.
snapshot numa_node(const table& visible, const numbers& gpu_numa, const table& rank_numa) {
    snapshot job = node(visible);
    for (std::size_t rank = 0; rank < visible.size(); ++rank) {
        job.ranks[rank].numa = rank_numa[rank];
        for (std::size_t entry = 0; entry < visible[rank].size(); ++entry)
            job.ranks[rank].devices[entry].numa = gpu_numa[static_cast<std::size_t>(visible[rank][entry])];
    }
    return job;
}

snapshot mig_node(std::size_t ranks, const std::string& masks) {
    snapshot job = with_devices(node(table(ranks, {0})), [](device_info& device) { device.uuid = "MIG-aa11"; });
    for (rank_record& record : job.ranks) record.masks = masks;
    return job;
}

TEST_CASE("ranks whose CPUs span the NUMA nodes of several GPUs get a note, and the verdict is not good") {
    const snapshot job = numa_node({{0, 1}, {0, 1}}, {0, 1}, {{0, 1}, {0, 1}});
    CHECK(codes(job) == "cpus_unbound");
    CHECK(plan_job(job).worst() == severity::note);
    CHECK(verdict(plan_job(job)).starts_with("works, with 1 note (cpus_unbound)"));
    CHECK(codes(numa_node({{0, 1}, {0, 1}}, {0, 2}, {{0, 1}, {2, 3}})).empty());
    CHECK(codes(with(numa_node({{0, 1}}, {0, 1}, {{0, 1}}), {.devices = 2})).empty());
}

TEST_CASE("a far GPU's fix is to show all GPUs only where that would help") {
    const std::string hidden = text_of(numa_node({{0}, {1}}, {1, 0}, {{0}, {1}}), "far_device");
    CHECK(contains(hidden, "--gpu-bind=none"));
    CHECK(contains(text_of(numa_node({{0}, {1}}, {0, 1}, {{0}, {0}}), "far_device"), "exec --bind"));
    CHECK(contains(text_of(numa_node({{0, 1}, {0, 1}}, {0, 1}, {{0}, {0}}), "far_device"), "exec --bind"));
}

TEST_CASE("no fix binds GPUs to tasks, or asks for what is already so") {
    const std::string masked = report_text(plan_job(numa_node({{0}, {0}, {1, 2}}, {1, 0, 0}, {{0}, {0}, {1}})));
    for (const char* advice : {"--gpu-bind=closest", "--ntasks-per-gpu", "start fewer ranks"})
        CHECK_FALSE(contains(masked, advice));
    CHECK_FALSE(contains(text_of(with(node({{0, 1}, {0, 1}}), {.gpu = "0"}), "idle_device"), "see all GPUs"));
    const snapshot apu = with_devices(node({{0}}), [](device_info& device) { device.integrated = true; });
    CHECK_FALSE(contains(text_of(with(apu, {.fraction = 0.8}), "integrated_memory"), "half"));
}

TEST_CASE("many ranks on a GPU without MPS get a note, after 1.0.0's notes") {
    snapshot job = node(table(5, {0}));
    CHECK(codes(job, contexts::assumed) == "shared_device context_assumed time_sliced");
    CHECK(codes(node(table(4, {0}))) == "shared_device");
    CHECK(codes(with_devices(job, [](device_info& device) { device.mps = true; })) == "shared_device");
    CHECK(codes(with_devices(job, [](device_info& device) { device.name = "AMD Instinct"; })) == "shared_device");
    for (rank_record& record : job.ranks) record.backend = "HIP";
    CHECK(codes(job) == "shared_device");
}

TEST_CASE("memory that other processes hold is a note that names them, and a warning's verdict mentions it") {
    snapshot job = node({{0}});
    device_info& device = job.ranks[0].devices[0];
    device.used_bytes = 11 * gib;
    device.processes = {{.pid = 8, .bytes = gib}, {.pid = 4711, .name = "python\x1b", .bytes = 10 * gib}};
    CHECK(contains(text_of(job, "other_processes"),
                   "11.0 GiB of the rank's GPU: python\\x1b (pid 4711, 10.0 GiB), pid 8 (1.00 GiB)."));
    device.free_bytes = 20 * gib;
    CHECK(verdict(plan_job(job)).ends_with("See also other_processes."));
}

TEST_CASE("Slurm's shards are a warning until the rank has a limit") {
    snapshot job = node({{0}});
    job.ranks[0].shards = 1;
    CHECK(contains(text_of(job, "gpu_sharded"), "AFFINITY_QUOTA"));
    CHECK(plan_job(job).worst() == severity::warning);
    CHECK(codes(with(job, {.quota = "25%"})).empty());
}

TEST_CASE("with a quota, the verdict does not claim that the GPU is the job's alone") {
    CHECK(verdict(plan_job(with(node({{0}}), {.quota = "25%"}))).ends_with("as far as this group of ranks can tell."));
}

TEST_CASE("MIG slices that the mask names but the driver does not list are noticed") {
    CHECK(codes(mig_node(3, "CUDA_VISIBLE_DEVICES=MIG-aa11,MIG-bb22,MIG-cc33")) == "mig_slices_unlisted shared_device");
    CHECK(plan_job(mig_node(1, "CUDA_VISIBLE_DEVICES=MIG-aa11,MIG-bb22")).worst() == severity::note);
    CHECK(codes(mig_node(1, "CUDA_VISIBLE_DEVICES=\"MIG-aa11, MIG-aa11\"")).empty());
    CHECK(unlisted_mig_slices(mig_node(1, "CUDA_VISIBLE_DEVICES=\"MIG-GPU-f/1/0,MIG-GPU-f/2/0\" X=\"1\"").ranks[0]) ==
          std::vector<std::string>{"MIG-GPU-f/2/0"});
}

TEST_CASE("planned over the named slices, each rank has one, of its own size") {
    const snapshot job = mig_node(3, "CUDA_VISIBLE_DEVICES=MIG-aa11,MIG-bb22,MIG-cc33");
    const node_plan plan = affinity::command::plan_over_named_slices(plan_node(job.ranks), [](const std::string& uuid) {
        return uuid == "MIG-cc33" ? std::optional{10 * gib} : std::nullopt;
    });
    CHECK(ordinals(combine({plan})) == table{{0}, {1}, {2}});
    CHECK(plan.entry(1, plan.ranks[1].assignments[0]).uuid == "MIG-bb22");
    CHECK(plan.ranks[2].assignments[0].budget_bytes == 9 * gib - assumed_context_bytes);
    CHECK(plan.findings.empty());
}

TEST_CASE("planned over the named slices, what others hold on the listed one stays out of its budget") {
    const snapshot job = with_devices(with(mig_node(2, "CUDA_VISIBLE_DEVICES=MIG-aa11,MIG-bb22"), {.headroom = 0}),
                                      [](device_info& device) { device.used_bytes = 30 * gib; });
    const node_plan plan =
        affinity::command::plan_over_named_slices(plan_node(job.ranks), [](const auto&) { return std::optional{gib}; });
    CHECK(plan.ranks[0].assignments[0].budget_bytes == 50 * gib);
}

TEST_CASE("contexts that cannot fit are an error, unless they are known to exist") {
    snapshot job = with_devices(node(table(32, {0})), [](device_info& device) { device.total_bytes = 16 * gib; });
    CHECK(codes(job, contexts::assumed) == "contexts_do_not_fit context_assumed");
    CHECK(codes(job, contexts::checked) == "contexts_do_not_fit");
    CHECK(plan_job(job).count(severity::error) == 0);
    job.ranks[0].devices[0].free_bytes = 6 * gib;
    CHECK(plan_unmeasured(job, contexts::checked).count(severity::error) == 0);
    CHECK(contains(text_of(job, "low_free_memory"), "contexts"));
}

TEST_CASE("a layout that would take long to place is refused") {
    numbers all(512);
    std::iota(all.begin(), all.end(), 0);
    CHECK_THROWS_AS(static_cast<void>(plan_job(with(node(table(129, all)), {.devices = 512}))), bad_option);
    // Earlier nodes have used up the limit, so each of these has only the steps that its own size restores.
    work_limit work;
    work.count_steps(work_limit::most_steps);
    CHECK_NOTHROW(static_cast<void>(plan_node(node(table(2048, {0, 1, 2, 3})).ranks, nullptr, &work)));
    all.resize(1024);
    std::iota(all.begin(), all.end(), 0);
    work = {};
    work.count_steps(work_limit::most_steps);
    CHECK_THROWS_AS(static_cast<void>(plan_node(with(node({all}), {.devices = 1024}).ranks, nullptr, &work)),
                    bad_option);
}

TEST_CASE("the map shows CPUs, NICs and NUMA nodes where they are known") {
    snapshot job = numa_node({{0, 1}, {0, 1}}, {0, 1}, {{0}, {1}});
    job.ranks[0].cpus = "0-7,64-71";
    job.ranks[1].nics = {"mlx5_0", "mlx5_1"};
    const std::string text = map_text(plan_job(job), {.fold = true});
    CHECK(contains(text, "local  CPUs       NICs           GPU     NUMA  name"));
    CHECK(contains(text, "0      0-7,64-71  -              0 of 2  0     -"));
    CHECK(contains(text, "1      -          mlx5_0,mlx5_1  1 of 2  1     -"));
}

} // namespace
} // namespace layouts
