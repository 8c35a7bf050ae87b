// Prints the tables of results.md. Arguments choose parts and contenders by name; the default is all.
//
//     allocators [startup] [calls] [speed] [traces] [tight] [pinned] [lanes] [scaling] [fill] [budget] [affinity] ...

#include "harness.hpp"
#include "programs.hpp"
#include "startup.hpp"

#include <fmt/ranges.h>

#include <cstdio>

namespace bench {
namespace {

constexpr std::array thread_counts{1, 4, 16};
constexpr std::array<std::string_view, 10> parts{"startup", "calls", "speed",   "traces", "tight",
                                                 "pinned",  "lanes", "scaling", "fill",   "budget"};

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

/// A row of a table. `label` is its first two cells.
struct row {
    std::string label;
    job work;
};

/// For the workloads whose pattern `applies`.
std::vector<row> seeded_rows(bool (*applies)(pattern)) {
    std::vector<row> rows;
    for (const workload& load : workloads) {
        for (const int threads : thread_counts) {
            if (!applies(load.kind)) continue;
            job work = job_of(load, threads);
            rows.push_back({fmt::format("{} | {}", load.name, work.traces.size()), std::move(work)});
        }
    }
    return rows;
}

/// One thread, in a budget that the peak fills to `percent`.
std::vector<row> program_rows(std::size_t percent) {
    std::vector<row> rows;
    for (program& next : all_programs(TRACES_DIRECTORY)) {
        job work{pattern::whole, {std::move(next.steps)}};
        const std::size_t peak = peak_live_bytes(work);
        work.budget = peak * 100 / percent / mib * mib;                               // RMM takes only round sizes
        work.warm_up_steps = percent <= 50 ? 16 * allocations_in(work.traces[0]) : 0; // a tight pool never settles
        rows.push_back({fmt::format("{} | {}", next.name, peak / mib), std::move(work)});
    }
    return rows;
}

std::vector<row> pinned_rows() {
    std::vector<row> rows;
    for (const int threads : {1, 16}) {
        job work{.warm_up_steps = 1000};
        for (int thread = 0; thread < threads; ++thread) work.traces.push_back(churn(thread, 4, 4 * mib, 4096));
        rows.push_back({fmt::format("4 KiB to 4 MiB | {}", threads), std::move(work)});
    }
    return rows;
}

/// A Markdown table. Its first two columns are labels.
void print_heading(std::string_view title, std::string_view labels, const std::vector<std::string>& columns) {
    fmt::print("\n{}\n\n| {} | {} |\n|---|---|", title, labels, fmt::join(columns, " | "));
    for (std::size_t column = 0; column < columns.size(); ++column) fmt::print("---|");
    fmt::print("\n");
}

void print_row(std::string_view label, const std::vector<std::string>& cells) {
    fmt::print("| {} | {} |\n", label, fmt::join(cells, " | "));
    std::fflush(stdout);
}

template <class Member>
std::vector<contender> having(std::vector<contender> contenders, Member contender::*member) {
    std::erase_if(contenders, [&](const contender& next) { return !(next.*member); });
    return contenders;
}

std::vector<std::string> names_of(std::span<const contender> contenders) {
    std::vector<std::string> names;
    for (const contender& next : contenders) names.push_back(next.name);
    return names;
}

std::string to_string(const result& got) {
    if (got.median_ns == 0) return "";
    const std::string memory = got.held_over_live > 0 ? fmt::format(" / {:.2f}", got.held_over_live) : "";
    return fmt::format("{:.0f} / {:.0f}{}", got.median_ns, got.p99_ns, memory);
}

/// A table of times, and one of each other contender's time over affinity's.
void print_speeds(std::string_view title, std::string_view labels, std::span<const row> rows,
                  const std::vector<contender>& all, std::function<result(const job&)> contender::*run) {
    const std::vector<contender> contenders = having(all, run);
    if (contenders.empty()) return;
    print_heading(fmt::format("{}: median ns per step / 99th percentile / peak held over peak live", title), labels,
                  names_of(contenders));
    std::vector<std::vector<double>> medians;
    for (const row& next : rows) {
        std::vector<std::string> cells;
        medians.emplace_back();
        for (const contender& allocator : contenders) {
            result got;
            try {
                got = (allocator.*run)(next.work);
                cells.push_back(to_string(got));
            } catch (const std::exception& failure) {
                fmt::print(stderr, "{}: {:.200}\n", allocator.name, failure.what());
                cells.emplace_back("failed");
            }
            medians.back().push_back(got.median_ns);
        }
        print_row(next.label, cells);
    }
    if (contenders.size() == 1 || contenders.front().part != role::subject) return;

    std::vector<std::string> columns = names_of(contenders);
    columns.front() = "fastest peer";
    print_heading(fmt::format("{}: time over affinity's", title), labels, columns);
    for (std::size_t index = 0; index < rows.size(); ++index) {
        std::vector<double> times = medians[index];
        const double own = std::exchange(times.front(), 0);
        for (std::size_t column = 1; column < times.size(); ++column)
            if (contenders[column].part == role::peer && times[column] > 0 &&
                (times[0] == 0 || times[column] < times[0]))
                times[0] = times[column];
        std::vector<std::string> cells;
        for (const double ns : times) cells.push_back(ns > 0 && own > 0 ? fmt::format("{:.2f}", ns / own) : "");
        print_row(rows[index].label, cells);
    }
}

void print_fill(std::string_view labels, std::span<const row> rows, std::span<const contender> contenders) {
    print_heading("Peak live memory over the smallest budget that completes", labels, names_of(contenders));
    for (const row& next : rows) {
        std::vector<std::string> cells;
        for (const contender& allocator : contenders) {
            const std::optional<std::size_t> budget = allocator.smallest_budget(next.work);
            cells.push_back(budget ? fmt::format("{}%", 100 * peak_live_bytes(next.work) / *budget) : "under 50%");
        }
        print_row(next.label, cells);
    }
}

void print_calls(std::span<const contender> contenders) {
    print_heading("ns per call", "call | 1 thread", {"4", "16"});
    for (const contender& next : contenders)
        for (const auto& [name, time] : next.by_threads)
            fmt::print("| {} | {:.1f} | {:.1f} | {:.1f} |\n", name, time(1), time(4), time(16));
}

void print_lanes(const contender& own) {
    print_heading(own.name + ": ns per operation on one thread, beside other lanes", "operation | 20 lanes",
                  {"200", "ratio"});
    for (const auto& [name, time] : own.by_lanes) {
        const double few = time(20), many = time(200);
        fmt::print("| {} | {:.1f} | {:.1f} | {:.2f} |\n", name, few, many, many / few);
    }
}

/// The ns of one load that depends on the last, at a random place in `bytes` of memory.
double cache_miss_ns(std::size_t bytes) {
    struct alignas(64) line {
        std::size_t next;
    };
    std::vector<line> lines(bytes / sizeof(line));
    random_source random{0};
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
    print_heading("ms until all ranks have a context", "ranks | cudaSetDevice",
                  {"device_context, no claims", "device_context", "beside 1000 claims"});
    std::fflush(stdout);
    if (const auto times = time_startup(4, 7)) fmt::print("| 4 | {:.0f} |\n", fmt::join(*times, " | "));
}

int run(std::span<const std::string_view> arguments) {
    std::vector<contender> contenders = all_contenders();
    std::sort(contenders.begin(), contenders.end(), [](const contender& a, const contender& b) {
        return std::tie(a.part, a.name) < std::tie(b.part, b.name);
    });
    const std::vector<std::string> names = names_of(contenders);
    for (const std::string_view word : arguments)
        if (std::count(parts.begin(), parts.end(), word) + std::count(names.begin(), names.end(), word) == 0)
            throw std::runtime_error{fmt::format("'{}' is neither a part ({}) nor an allocator in this build ({}).",
                                                 word, fmt::join(parts, "; "), fmt::join(names, "; "))};
    const auto named = [&](std::string_view name) { return std::count(arguments.begin(), arguments.end(), name) > 0; };
    if (std::any_of(names.begin(), names.end(), named))
        std::erase_if(contenders, [&](const contender& next) { return !named(next.name); });
    const auto wanted = [&](std::string_view part) {
        return named(part) || std::none_of(parts.begin(), parts.end(), named);
    };

    if (!time_ranks(1, [] { check(cudaSetDevice(0)); })) {
        fmt::print("skipped: no GPU\n");
        return 77;
    }
    if (wanted("startup")) print_startup();

    cudaDeviceProp device{};
    check(cudaGetDeviceProperties(&device, 0));
    fmt::print("\n{}, {} MiB\n", device.name, device.totalGlobalMem / mib);
    const std::vector<contender> budgeted = having(contenders, &contender::smallest_budget);
    if (wanted("calls")) print_calls(contenders);
    if (wanted("speed"))
        print_speeds("Seeded workloads", "workload | threads", seeded_rows([](pattern /*kind*/) { return true; }),
                     contenders, &contender::run);
    if (wanted("traces"))
        print_speeds("Programs, in twice their peak", "trace | peak, MiB", program_rows(50), budgeted, &contender::run);
    if (wanted("tight"))
        print_speeds("Programs, at 85% fill", "trace | peak, MiB", program_rows(85), budgeted, &contender::run);
    if (wanted("pinned"))
        print_speeds("Pinned host memory", "sizes | threads", pinned_rows(), contenders, &contender::run_pinned);
    if (wanted("lanes") && !contenders.front().by_lanes.empty()) print_lanes(contenders.front());
    if (wanted("scaling") && contenders.front().run) print_scaling(contenders.front());
    if (wanted("fill")) print_fill("trace | peak, MiB", program_rows(50), budgeted);
    if (wanted("budget"))
        print_fill("workload | threads",
                   seeded_rows([](pattern kind) { return kind == pattern::replay || kind == pattern::hand_off; }),
                   budgeted);
    return 0;
}

} // namespace
} // namespace bench

int main(int argc, char** argv) try {
    return bench::run(std::vector<std::string_view>(argv + 1, argv + argc));
} catch (const std::exception& failure) {
    fmt::print(stderr, "allocators: {}\n", failure.what());
    return 1;
}
