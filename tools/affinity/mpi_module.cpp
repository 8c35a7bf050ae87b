#include "mpi_module.hpp"

#include "live_rank.hpp"
#include "mpi_session.hpp"
#include "transfers_report.hpp"

namespace affinity::command {
namespace {

void show_transfers(detail::channel& link, const invocation& call, const show_steps& steps) {
    for (const char* done : {"AFFINITY_REPORT", "AFFINITY_SNAPSHOT"}) ::unsetenv(done);
    with_backend(link, call, {.context_bytes = 0}, [&]<class Backend>(const Backend& runtime, const options& settings) {
        const device_context<Backend> gpu{mpi_group{MPI_COMM_WORLD}, settings, runtime};
        const std::string text = measure_transfers(gpu, MPI_COMM_WORLD);
        const bool output_is_taken = call.json || call.svg == "-" || call.save == "-";
        detail::agreement{link}.run(
            [&] { output_is_taken ? static_cast<void>(std::fputs(text.c_str(), stderr)) : steps.print(text); });
    });
}

std::optional<exit_status> show_with_mpi(const invocation& call, const show_steps& steps) {
    const auto variables = detail::environment::of_process();
    const options meeting = detail::meeting_options({}, variables);
    if (!can_join_mpi(mpi_session::family, variables, meeting)) return std::nullopt;
    const mpi_session session;
    if (!mpi_session::has_joined(variables, meeting)) return std::nullopt;
    const mpi_group world{MPI_COMM_WORLD};
    auto link = connect(world, options{});
    return steps.show(link, call, [&] {
        if (call.transfers) show_transfers(link, call, steps);
    });
}

} // namespace

extern "C" [[gnu::visibility("default")]] const mpi_module affinity_mpi_module{
    mpi_session::family == mpi_family::open_mpi ? "Open MPI" : "MPICH family", show_with_mpi};

} // namespace affinity::command
