// Ping-pong between two ranks by every route, beside plain MPI, with the goals that the routes are held to.
//
//     mpirun -n 2 transfers_benchmark [SIZE [ROUNDS [CHUNK]]]        (64MiB, 15 and the library's chunk size)
//
// The exit status says whether the right bytes arrived, never how fast; 77 means that there is no GPU.

#include <affinity/all.hpp>
#include <affinity/transfers.hpp>

#include <cstdio>
#include <functional>
#include <numeric>

namespace {

namespace detail = affinity::detail;
using affinity::route;
using runtime_type = affinity::default_backend;
using word = std::uint64_t;

struct contender {
    std::string name;
    word* memory;
    std::function<void(int sender)> move;
    std::vector<double> seconds{}; ///< one way
    bool correct = true;
};

class ping_pong {
public:
    ping_pong(std::size_t bytes, const detail::exchange_tuning& tuning)
        : host_(bytes / sizeof(word)), pooled_{lane_.make_buffer<word>(host_.size())} {
        MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
        gpu_.runtime().pin(host_.data(), size());
        add_exchange("halo_exchange, automatic", route::automatic, tuning);
        add_exchange("halo_exchange, staged", route::staged, tuning);
        contenders_.push_back({"plain copy, send, copy", pooled_.data(), [this](int sender) {
                                   if (rank_ == sender) copy(host_.data(), pooled_.data());
                                   pass(host_.data(), sender);
                                   if (rank_ != sender) copy(pooled_.data(), host_.data());
                               }});
        if (support_.takes_device_pointers != affinity::mpi_support::answer::yes) return;
        add_exchange("halo_exchange, direct", route::direct, tuning);
        unpooled_ = static_cast<word*>(gpu_.runtime().allocate(size()));
        if (unpooled_ == nullptr) throw std::runtime_error{"the GPU is too full for that size."};
        contenders_.push_back(
            {"plain MPI, pool memory", pooled_.data(), [this](int from) { pass(pooled_.data(), from); }});
        contenders_.push_back({"plain MPI, vendor's malloc", unpooled_, [this](int from) { pass(unpooled_, from); }});
    }
    ping_pong(const ping_pong&) = delete;
    ping_pong& operator=(const ping_pong&) = delete;
    ~ping_pong() {
        detail::attempt([&] {
            gpu_.runtime().unpin(host_.data());
            gpu_.runtime().deallocate(unpooled_);
        });
    }

    /// The contenders take turns, so that drift hits all alike. An untimed trip first wakes what each one uses.
    bool run(int rounds) {
        for (contender& next : contenders_) next.correct = delivers(next);
        for (int round = 0; round < rounds; ++round)
            for (contender& next : contenders_) {
                for (const int sender : {0, 1}) next.move(sender);
                const double start = MPI_Wtime();
                for (const int sender : {0, 1}) next.move(sender);
                next.seconds.push_back((MPI_Wtime() - start) / 2);
            }
        if (rank_ == 0) print();
        return std::all_of(contenders_.begin(), contenders_.end(), [](const contender& next) { return next.correct; });
    }

private:
    [[nodiscard]] std::size_t size() const { return host_.size() * sizeof(word); }

    void copy(word* to, const word* from) const {
        gpu_.runtime().copy(to, from, size(), lane_.stream());
        lane_.synchronize();
    }
    void pass(word* data, int sender) const {
        const int count = static_cast<int>(host_.size());
        if (rank_ == sender) MPI_Send(data, count, MPI_UINT64_T, 1 - rank_, 0, MPI_COMM_WORLD);
        if (rank_ != sender) MPI_Recv(data, count, MPI_UINT64_T, sender, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }

    void add_exchange(std::string name, route requested, const detail::exchange_tuning& tuning) {
        const std::array out{affinity::outgoing{pooled_.data(), size(), 1 - rank_}};
        const std::array in{affinity::incoming{pooled_.data(), size(), 1 - rank_}};
        std::array<std::shared_ptr<detail::exchange_plan<runtime_type>>, 2> by_sender;
        double start = 0;
        for (const int sender : {0, 1}) {
            start = MPI_Wtime();
            by_sender.at(static_cast<std::size_t>(sender)) =
                detail::set_up_exchange(gpu_, world_, std::span{out}.first(rank_ == sender ? 1 : 0),
                                        std::span{in}.first(rank_ == sender ? 0 : 1), requested, tuning);
        }
        if (requested == route::automatic) {
            notes_ = fmt::format("automatic chose {}, and took {:.0f} ms to construct\n",
                                 by_sender[1]->routes.at(1 - rank_) == route::direct ? "direct" : "staged",
                                 (MPI_Wtime() - start) * 1e3);
            for (const affinity::finding& found : by_sender[1]->findings) notes_ += to_string(found) + '\n';
        }
        contenders_.push_back({std::move(name), pooled_.data(), [this, by_sender](int sender) {
                                   by_sender.at(static_cast<std::size_t>(sender))->run(lane_);
                               }});
    }

    [[nodiscard]] bool delivers(const contender& next) {
        const word first = detail::stable_hash(next.name);
        std::iota(host_.begin(), host_.end(), rank_ == 0 ? first : 0);
        copy(next.memory, host_.data());
        next.move(0);
        copy(host_.data(), next.memory);
        int wrong = 0;
        for (std::size_t index = 0; index < host_.size(); ++index) wrong |= host_[index] == first + index ? 0 : 1;
        MPI_Allreduce(MPI_IN_PLACE, &wrong, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
        return wrong == 0;
    }

    void print() {
        fmt::print("{} on {}\nMPI takes device pointers: {}\n{}", detail::format_bytes(size()), gpu_.device(), support_,
                   notes_);
        std::map<std::string, double> rates;
        for (contender& next : contenders_) {
            std::sort(next.seconds.begin(), next.seconds.end());
            const auto rate = [&](double seconds) { return static_cast<double>(size()) / seconds / 1e9; };
            rates[next.name] = rate(next.seconds[next.seconds.size() / 2]);
            fmt::print("  {:28}{:8.2f} GB/s median ({:.2f} to {:.2f}), bytes {}\n", next.name, rates[next.name],
                       rate(next.seconds.back()), rate(next.seconds.front()), next.correct ? "correct" : "WRONG");
        }
        const auto goal = [](std::string_view name, double ratio, double least) {
            fmt::print("  {:44}{:6.2f}, goal at 64 MiB {:.2f}: {}\n", name, ratio, least,
                       ratio >= least ? "met" : "MISSED");
        };
        if (unpooled_ != nullptr)
            goal("pool memory / vendor's malloc, direct",
                 rates["plain MPI, pool memory"] / rates["plain MPI, vendor's malloc"], 0.95);
        goal("staged / plain copy, send, copy", rates["halo_exchange, staged"] / rates["plain copy, send, copy"], 7);
        goal("automatic / best route",
             rates["halo_exchange, automatic"] /
                 std::max(rates["halo_exchange, staged"], rates["halo_exchange, direct"]),
             0.9);
    }

    affinity::mpi_group world_{MPI_COMM_WORLD};
    affinity::device_context<runtime_type> gpu_{world_};
    affinity::lane<runtime_type> lane_ = gpu_.acquire();
    affinity::mpi_support support_ = affinity::query_mpi_support<runtime_type>();
    std::vector<word> host_;
    affinity::buffer<word, runtime_type> pooled_;
    word* unpooled_ = nullptr;
    std::vector<contender> contenders_;
    std::string notes_;
    int rank_ = 0;
};

int run(std::span<char*> arguments) {
    const auto bytes_in = [](const char* text) { return detail::bytes_of(affinity::memory_size{text}, 0).value_or(0); };
    const std::size_t bytes = arguments.empty() ? 64 * detail::mib : bytes_in(arguments[0]);
    const int rounds = arguments.size() > 1 ? detail::parse_number<int>(arguments[1]).value_or(0) : 15;
    detail::exchange_tuning tuning;
    if (arguments.size() > 2) tuning.chunk_bytes = bytes_in(arguments[2]);
    int ranks = 0;
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (ranks != 2 || bytes < sizeof(word) || bytes > 8 * detail::gib || rounds < 1 || tuning.chunk_bytes == 0)
        throw std::runtime_error{"usage: mpirun -n 2 transfers_benchmark [SIZE [ROUNDS [CHUNK]]], with 8 B to 8 GiB"};
    try {
        return ping_pong{bytes, tuning}.run(rounds) ? 0 : 1;
    } catch (const affinity::no_device& failure) {
        fmt::print("skipped: {}\n", failure.what());
        return 77;
    }
}

} // namespace

int main(int argc, char** argv) {
    MPI_Init(&argc, &argv);
    int status = 1;
    try {
        status = run({argv + 1, argv + argc});
    } catch (const std::exception& failure) {
        std::fprintf(stderr, "%s\n", failure.what());
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    MPI_Finalize();
    return status;
}
