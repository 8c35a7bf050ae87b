#include "output.hpp"

#include "plan_json.hpp"
#include "plan_svg.hpp"

#include <affinity/core/system/file.hpp>
#include <affinity/core/system/launcher.hpp>

#include <cstdio>

namespace affinity::command {
namespace {

/// A launcher may give its ranks a terminal even where its own output goes to a file.
bool wants_colour() {
    const auto variables = detail::environment::of_process();
    for (const detail::launcher& row : detail::launchers)
        if (variables.has(row.local_rank) && row.key != "slurm") return false;
    return ::isatty(STDOUT_FILENO) != 0 && variables.find("NO_COLOR").value_or("").empty() &&
           variables.find("TERM") != "dumb";
}

snapshot snapshot_of(const detail::job_plan& plan) {
    snapshot job;
    for (const detail::node_plan& node : plan.nodes)
        job.ranks.insert(job.ranks.end(), node.records.begin(), node.records.end());
    std::sort(job.ranks.begin(), job.ranks.end(),
              [](const rank_record& left, const rank_record& right) { return left.rank < right.rank; });
    return job;
}

} // namespace

void print(std::string_view text) {
    if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0)
        throw bad_option{"cannot write to standard output: " + detail::errno_text(errno) +
                         ". The result is incomplete."};
}

exit_status present(const detail::job_plan& plan, const invocation& call, const std::string& suffix) {
    const auto write = [&](const std::string& path, std::string_view text) {
        return path == "-" ? print(text) : detail::write_file(path + suffix, text);
    };
    if (!call.save.empty()) write(call.save, detail::snapshot_json(snapshot_of(plan)));
    if (!call.svg.empty()) write(call.svg, plan_picture{plan, !call.all}.svg());
    if (call.json) {
        print(plan_json(plan));
    } else if (call.save != "-" && call.svg != "-") {
        print(detail::report_text(plan,
                                  {.colour = wants_colour(), .fold = !call.all, .unfolding = " (--all shows them)"}));
    }
    if (plan.count(severity::error) == 0 && (!call.strict || plan.count(severity::warning) == 0)) return valid_plan;
    const finding& worst = plan.findings.front();
    std::fputs(fmt::format("affinity: {}: {}: {}\n",
                           worst.level == severity::error ? "no valid plan" : "refused by --strict",
                           detail::finding_heading(worst), worst.message)
                   .c_str(),
               stderr);
    return no_valid_plan;
}

void present_failure(const std::exception& failure, const invocation& call) {
    const bool out_of_host_memory = dynamic_cast<const std::bad_alloc*>(&failure) != nullptr;
    const char* cause = out_of_host_memory ? "the host is out of memory. Use a smaller job." : failure.what();
    std::fprintf(stderr, "affinity: %s\n", cause);
    if (!call.json || status_of(failure) != no_valid_plan) return;
    const finding found{.code = dynamic_cast<const no_device*>(&failure) != nullptr ? "no_device" : "start_failed",
                        .level = severity::error,
                        .message = cause,
                        .fix = "Remove the cause that the message names, and run the command again."};
    std::fputs(plan_json({.findings = {found}}).c_str(), stdout);
    std::fflush(stdout);
}

} // namespace affinity::command
