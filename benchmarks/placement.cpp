// Times reading and planning large jobs, and hard single nodes. Each run is a process of its own, so that it starts
// with a cold heap and its peak memory is its own. Times are CPU time, the median of five runs.

#include <affinity/core/placement/plan.hpp>
#include <affinity/snapshot_reader.hpp>

#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <ctime>
#include <random>

namespace {

using namespace affinity;

struct layout {
    const char* name;
    int ranks_per_node, gpus;
    bool (*sees)(int rank, int gpu, unsigned chance); ///< `chance` is uniform in 0 to 99
    int (*numa_of_rank)(int rank, unsigned chance);   ///< GPUs are spread evenly over NUMA nodes 0 to 7
    int wants = 1;
};

struct figures {
    double read_ms, plan_ms, peak_mib, json_mib;

    [[nodiscard]] double total_ms() const { return read_ms + plan_ms; }
};

std::string job_json(const layout& shape, int nodes) {
    std::mt19937 random{1};
    const auto chance = [&] { return static_cast<unsigned>(random() % 100); };
    std::string json;
    json.reserve(static_cast<std::size_t>(nodes * shape.ranks_per_node) * static_cast<std::size_t>(shape.gpus + 1) *
                 256);
    json += R"({"format": "affinity-snapshot", "version": 1, "ranks": [)";
    for (int rank = 0; rank < nodes * shape.ranks_per_node; ++rank) {
        const int node = rank / shape.ranks_per_node;
        const int local = rank % shape.ranks_per_node;
        rank_record record{.rank = rank,
                           .hostname = fmt::format("node{:05}", node),
                           .boot_id = fmt::format("{:08x}-215a-6e31-807c-eedf3b3bd25e", node),
                           .numa = {shape.numa_of_rank(local, chance())},
                           .wishes = {.devices = shape.wants}};
        for (int gpu = 0; gpu < shape.gpus; ++gpu) {
            const bool needed = shape.gpus - gpu <= shape.wants - static_cast<int>(record.devices.size());
            if (!shape.sees(local, gpu, chance()) && !needed) continue;
            record.devices.push_back(
                {.ordinal = static_cast<int>(record.devices.size()),
                 .uuid = fmt::format("GPU-{:08x}-7453-f786-de19-{:012x}", gpu * 0x1F3A5B7 + 1, node),
                 .pci = fmt::format("0000:{:02x}:00.0", gpu + 1),
                 .name = "A100",
                 .total_bytes = 80 * detail::gib,
                 .free_bytes = 79 * detail::gib,
                 .numa = gpu * 8 / shape.gpus});
        }
        json += (rank == 0 ? "\n" : ",\n") + detail::json_writer::value(record);
    }
    json += "]}";
    return json;
}

double cpu_ms() { return 1000.0 * static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

figures run_once(const layout& shape, int nodes) {
    const std::string json = job_json(shape, nodes);
    const double start = cpu_ms();
    snapshot job = command::read_snapshot(json);
    const double read = cpu_ms();
    const detail::job_plan plan = detail::plan_job(std::move(job));
    const double planned = cpu_ms();
    if (plan.count(severity::error) > 0) throw error{plan.findings.front().message};
    rusage usage{};
    ::getrusage(RUSAGE_SELF, &usage);
    return {read - start, planned - read, static_cast<double>(usage.ru_maxrss) / 1024,
            static_cast<double>(json.size()) / detail::mib};
}

figures measure(const layout& shape, int nodes) {
    using runs = std::array<figures, 5>;
    void* shared = ::mmap(nullptr, sizeof(runs), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED) throw std::bad_alloc{};
    runs& results = *new (shared) runs{};
    for (figures& result : results) {
        if (::fork() == 0) {
            result = run_once(shape, nodes);
            ::_exit(0);
        }
        if (int status = 0; ::wait(&status) < 0 || status != 0) throw error{"a run failed"};
    }
    std::sort(results.begin(), results.end(),
              [](const figures& left, const figures& right) { return left.total_ms() < right.total_ms(); });
    const figures median = results[results.size() / 2];
    ::munmap(shared, sizeof(runs));
    fmt::print("{:<44}{:>8}{:>10.1f}{:>10.1f}{:>10.1f}{:>10.1f}\n", shape.name, nodes * shape.ranks_per_node,
               median.json_mib, median.read_ms, median.plan_ms, median.peak_mib);
    std::fflush(stdout);
    return median;
}

void judge(std::string_view goal, double value, double limit) {
    fmt::print("{:<56}{:>8.1f}  goal {:>4}  {}\n", goal, value, limit, value <= limit ? "met" : "MISSED");
}

bool sees_all(int /*rank*/, int /*gpu*/, unsigned /*chance*/) { return true; }
bool sees_half(int /*rank*/, int /*gpu*/, unsigned chance) { return chance < 50; }
int even_numa(int rank, unsigned /*chance*/) { return rank % 8; }
int skewed_numa(int /*rank*/, unsigned chance) { return static_cast<int>(7 - chance * chance / 1250); }

} // namespace

int main() {
    fmt::print("{:<44}{:>8}{:>10}{:>10}{:>10}{:>10}\n", "layout", "ranks", "JSON MiB", "read ms", "plan ms",
               "peak MiB");
    double large_ms = 0;
    double time_ratio = 0;
    double memory_ratio = 0;
    for (const layout& shape : {layout{"8 x 8 on a node, each sees its own", 8, 8,
                                       [](int rank, int gpu, unsigned) { return rank == gpu; }, even_numa},
                                layout{"4 x 4 on a node, all visible", 4, 4, sees_all, even_numa},
                                layout{"8 x 8 on a node, all visible", 8, 8, sees_all, even_numa}}) {
        const figures small = measure(shape, 10'000 / shape.ranks_per_node);
        const figures large = measure(shape, 100'000 / shape.ranks_per_node);
        large_ms = std::max(large_ms, large.total_ms());
        time_ratio = std::max(time_ratio, large.total_ms() / small.total_ms());
        memory_ratio = std::max(memory_ratio, large.peak_mib / small.peak_mib);
    }
    double node_ms = 0;
    for (const layout& shape :
         {layout{"64 GPUs, all visible, even NUMA", 512, 64, sees_all, even_numa},
          layout{"64 GPUs, all visible, skewed NUMA", 512, 64, sees_all, skewed_numa},
          layout{"64 GPUs, all visible, one NUMA node", 512, 64, sees_all, [](int, unsigned) { return 7; }},
          layout{"64 GPUs, random half visible, skewed NUMA", 512, 64, sees_half, skewed_numa},
          layout{"64 GPUs, random 5% visible, skewed NUMA", 512, 64,
                 [](int, int, unsigned chance) { return chance < 5; }, skewed_numa},
          layout{"64 GPUs, shrinking masks, skewed NUMA", 512, 64,
                 [](int rank, int gpu, unsigned) { return gpu < 64 - rank / 8; }, skewed_numa},
          layout{"64 GPUs, random half, skewed, 4 GPUs a rank", 512, 64, sees_half, skewed_numa, 4}})
        node_ms = std::max(node_ms, measure(shape, 1).total_ms());
    fmt::print("\nThe worst case of each goal, reading included:\n");
    judge("100,000 ranks, ms", large_ms, 1000);
    judge("one node of 512 ranks and 64 GPUs, ms", node_ms, 50);
    judge("time for ten times the ranks", time_ratio, 12);
    judge("memory for ten times the ranks", memory_ratio, 12);
}
