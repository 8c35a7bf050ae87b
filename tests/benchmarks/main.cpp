// Prints the tables of docs/performance.md. Arguments choose parts and contenders by name; the default is all.
//
//     allocators [startup] [calls] [speed] [budget] [scaling] [affinity] [PyTorch] ...

#include "harness.hpp"
#include "startup.hpp"

#include <cstdio>

namespace bench {
namespace {

constexpr std::array thread_counts{1, 4, 16};
constexpr std::array<std::string_view, 5> parts{"startup", "calls", "speed", "budget", "scaling"};

struct workload {
    std::string_view name;
    pattern kind;
    trace (*make)(int thread, int threads);
    std::size_t budget = 0;
};

trace churn_of(int thread, int /*threads*/) { return churn(thread); }
trace nearly_full_of(int thread, int threads) {
    return nearly_full(thread, 16384 * mib / static_cast<std::size_t>(threads));
}

constexpr std::array workloads{
    workload{"churn", pattern::replay, churn_of},
    workload{"churn, touched", pattern::touch, churn_of},
    workload{"freed elsewhere", pattern::hand_off, churn_of},
    workload{"80% full", pattern::replay, nearly_full_of, 20480 * mib},
    workload{"multifrontal", pattern::replay, [](int thread, int /*threads*/) { return multifrontal(thread); }},
    workload{"application", pattern::application, [](int /*thread*/, int /*threads*/) { return trace{}; }},
};

job job_of(const workload& load, int threads) {
    if (load.kind == pattern::hand_off) threads = std::max(threads, 2);
    job made{load.kind, {}, load.budget};
    for (int thread = 0; thread < threads; ++thread) made.traces.push_back(load.make(thread, threads));
    return made;
}

/// One row for each workload and thread count, and one column for each contender.
template <class Applies, class Cell>
void print_table(std::string_view title, std::span<const contender> field, Applies applies, Cell cell) {
    fmt::print("\n{}\n\n| workload | threads |", title);
    for (const contender& next : field) fmt::print(" {} |", next.name);
    fmt::print("\n|---|---|");
    for (std::size_t column = 0; column < field.size(); ++column) fmt::print("---|");
    for (const workload& load : workloads) {
        for (const int threads : thread_counts) {
            if (!applies(load)) continue;
            const job work = job_of(load, threads);
            fmt::print("\n| {} | {} |", load.name, work.traces.size());
            for (const contender& next : field) fmt::print(" {} |", cell(next, work));
            std::fflush(stdout);
        }
    }
    fmt::print("\n");
}

std::string speed_cell(const contender& allocator, const job& work) {
    try {
        const result got = allocator.run(work);
        if (got.median_ns == 0) return "";
        const std::string memory = got.held_over_live > 0 ? fmt::format(" / {:.2f}", got.held_over_live) : "";
        return fmt::format("{:.0f} / {:.0f}{}", got.median_ns, got.p99_ns, memory);
    } catch (const std::exception& failure) {
        fmt::print(stderr, "{}: {:.200}\n", allocator.name, failure.what());
        return "failed";
    }
}

std::string budget_cell(const contender& allocator, const job& work) {
    const std::optional<std::size_t> budget = allocator.smallest_budget(work);
    return budget ? fmt::format("{}%", 100 * peak_live_bytes(work) / *budget) : "under 50%";
}

void print_calls(std::span<const contender> field) {
    fmt::print("\nns per call\n\n| call | 1 thread | 4 | 16 |\n|---|---|---|---|\n");
    for (const contender& next : field)
        for (const auto& [name, time] : next.calls)
            fmt::print("| {} | {:.1f} | {:.1f} | {:.1f} |\n", name, time(1), time(4), time(16));
}

/// The ns of one load that depends on the last, at a random place in `bytes` of memory.
double cache_miss_ns(std::size_t bytes) {
    struct alignas(64) line {
        std::size_t next;
    };
    std::vector<line> lines(bytes / sizeof(line));
    dice random{0};
    for (std::size_t index = 0; index < lines.size(); ++index) lines[index].next = index;
    for (std::size_t index = lines.size() - 1; index > 0; --index) std::swap(lines[index], lines[random.below(index)]);
    std::size_t at = 0;
    return time_call(1, [&] { return [&] { return at = lines[at].next; }; });
}

void print_scaling(const contender& own) {
    constexpr std::size_t host_bytes_per_block = 160; // a block, half a hole, its bucket, and the benchmark's slot
    fmt::print(
        "\nChurn of blocks up to 64 KiB on one thread\n\n| live blocks | ns per step | ns per random load from as "
        "much host memory |\n|---|---|---|\n");
    for (std::size_t live = 64; live <= 640'000; live *= 10)
        fmt::print("| {} | {:.0f} | {:.1f} |\n", live, own.run({.traces = {churn(0, live, 65536)}}).median_ns,
                   cache_miss_ns(live * host_bytes_per_block));
}

void print_startup() {
    fmt::print("\nms until all ranks have a context\n\n| ranks | cudaSetDevice | device_context |\n|---|---|---|\n");
    std::fflush(stdout);
    if (const auto times = time_startup(4, 7)) fmt::print("| 4 | {:.0f} | {:.0f} |\n", times->first, times->second);
}

int run(std::span<const std::string_view> arguments) {
    const auto named = [&](std::string_view name) { return std::count(arguments.begin(), arguments.end(), name) > 0; };
    const auto parts_named = static_cast<std::size_t>(std::count_if(parts.begin(), parts.end(), named));
    const auto wanted = [&](std::string_view part) { return parts_named == 0 || named(part); };
    if (!time_ranks(1, [] { must(cudaSetDevice(0)); })) {
        fmt::print("skipped: no GPU\n");
        return 77;
    }
    if (wanted("startup")) print_startup();

    std::vector<contender> field;
    for (const auto& group : {own_contenders(), runtime_contenders(), rmm_contenders(), torch_contenders()}) {
        for (const contender& next : group) {
            if (parts_named < arguments.size() && !named(next.name)) continue;
            if (next.run) field.push_back(next);
            if (!next.run) fmt::print("skipped: {} is not installed\n", next.name);
        }
    }
    fmt::print("\n{}\n", affinity::device_context<affinity::cuda>{affinity::single_process{}}.device());
    if (wanted("calls")) print_calls(field);
    if (wanted("speed"))
        print_table(
            "Median ns per step / 99th percentile / peak held over peak live", field,
            [](const workload& /*load*/) { return true; }, speed_cell);
    std::erase_if(field, [](const contender& next) { return !next.smallest_budget; });
    if (wanted("budget"))
        print_table(
            "Peak live memory over the smallest budget that completes", field,
            [](const workload& load) { return load.kind == pattern::replay || load.kind == pattern::hand_off; },
            budget_cell);
    if (wanted("scaling")) print_scaling(own_contenders().front());
    return 0;
}

} // namespace
} // namespace bench

int main(int argc, char** argv) { return bench::run(std::vector<std::string_view>(argv + 1, argv + argc)); }
