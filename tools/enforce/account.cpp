#include "account.hpp"

#include "account_line.hpp"

#include <link.h>
#include <sys/syscall.h>

#include <charconv>
#include <string_view>

namespace affinity::enforce {
namespace {

/// What the environment said at the start, before the program could change it.
struct settings {
    struct gpu {
        std::string_view name;
        std::size_t limit, slot;
    };

    bool counts = false;
    std::size_t limit = SIZE_MAX;
    std::size_t account = 0;
    const char* path = "";
    std::array<gpu, ledger::most_devices> gpus{};
    std::size_t gpu_count = 0;
};

constinit settings given;
constinit std::array<std::atomic<gpu_account*>, ledger::most_devices> accounts{};
constinit std::atomic<bool> has_ended{false};

[[noreturn]] void end_process(int code) {
    for (;;) ::syscall(SYS_exit_group, code);
}

[[noreturn]] void refuse_to_start(const char* reason) {
    std::fprintf(stderr, "affinity: %s\n", reason);
    end_process(2);
}

/// Takes the text up to the next `separator` off the front.
std::string_view take(std::string_view& text, char separator) {
    const std::string_view piece{text.data(), std::min(text.find(separator), text.size())};
    text.remove_prefix(std::min(piece.size() + 1, text.size()));
    return piece;
}

/// `SIZE_MAX` for text that is no number.
std::size_t number_in(std::string_view text) {
    std::size_t number = 0;
    const auto [stop, failure] = std::from_chars(text.data(), text.data() + text.size(), number);
    return failure == std::errc{} && stop == text.data() + text.size() ? number : SIZE_MAX;
}

std::string_view kept_variable(const char* name) {
    const char* value = std::getenv(name);
    const char* copy = value != nullptr && *value != '\0' ? ::strdup(value) : nullptr;
    return copy != nullptr ? copy : "";
}

void read_settings() {
    if (const std::string_view bytes = kept_variable("AFFINITY_ENFORCED_BYTES"); !bytes.empty()) {
        given.limit = number_in(bytes);
        if (given.limit == SIZE_MAX)
            refuse_to_start("AFFINITY_ENFORCED_BYTES must be a whole number of bytes. Unset it, or leave it to "
                            "`affinity exec --enforce`.");
    }
    std::string_view account = kept_variable("AFFINITY_ACCOUNT");
    given.account = number_in(take(account, ':'));
    given.path = account.data();
    for (std::string_view list = kept_variable("AFFINITY_COUNTED_GPUS");
         !list.empty() && given.gpu_count < given.gpus.size();) {
        std::string_view entry = take(list, ',');
        given.gpus[given.gpu_count++] = {take(entry, '='), number_in(take(entry, '=')), number_in(entry)};
    }
    given.counts = given.limit != SIZE_MAX || given.gpu_count > 0;
    ::pthread_atfork(nullptr, nullptr, [] {
        for (std::atomic<gpu_account*>& each : accounts) each = nullptr;
    });
}

/// Nsight Compute hands the program the driver's own functions, past every other library.
[[gnu::constructor]] void start() {
    const auto is_profiler = [](dl_phdr_info* object, std::size_t /*size*/, void* /*data*/) {
        return std::strstr(object->dlpi_name, "/libcuda-injection.so") != nullptr ? 1 : 0;
    };
    if (is_counting() && ::dl_iterate_phdr(is_profiler, nullptr) != 0)
        refuse_to_start("Nsight Compute takes the program's allocations past the library of `affinity exec`, so none "
                        "would be counted. Profile with --no-enforce, and without --report-peak and --log.");
}

/// Speaks for the rank, if this is the process that `exec` became.
[[gnu::destructor]] void finish() {
    std::array<std::size_t, ledger::most_devices> slots{};
    std::size_t count = 0;
    for (const settings::gpu& each : std::span{given.gpus.data(), given.gpu_count})
        if (each.slot != gpu_account::no_slot) slots[count++] = each.slot;
    if (count == 0) return;
    std::swap(slots[0], *std::min_element(slots.begin(), slots.begin() + count));
    const claim_file file{given.path};
    claim_slot slot;
    if (!file.read(slots[0], slot) || slot.terms.account != given.account ||
        slot.pid != static_cast<std::uint64_t>(::getpid()) || slot.pid_namespace != detail::own_pid_namespace() ||
        has_ended.exchange(true))
        return;
    for (const std::size_t index : std::span{slots.data(), count})
        if (file.read(index, slot)) report_peak(slot);
    settle_log(file, {slots.data(), count}, true);
}

/// The flag of `exec` that holds this budget down.
const char* larger_budget_advice(const claim_slot& slot) {
    const detail::entitlement& own = slot.entitled;
    if (own.rule.cap.percent > 0 || own.limit_bytes + detail::budget_unit > own.rule.cap.bytes) return "Raise --cap";
    if (slot.terms.fixed_bytes > 0) return "Raise --quota";
    if (own.rule.fraction < 1) return "Raise --fraction";
    return own.part_of_group < 1 ? "Change --weights, or start fewer ranks on the GPU" : "Lower --headroom";
}

} // namespace

bool is_counting() {
    static constinit pthread_once_t once = PTHREAD_ONCE_INIT;
    ::pthread_once(&once, read_settings);
    return given.counts;
}

gpu_account* account_on(const char* name, int ordinal) {
    auto position = static_cast<std::size_t>(ordinal);
    for (std::size_t index = 0; index < given.gpu_count; ++index)
        if (*name != '\0' && given.gpus[index].name == name) position = index;
    if (position >= accounts.size()) return nullptr;
    gpu_account* found = accounts[position];
    void* memory = found == nullptr ? std::malloc(sizeof(gpu_account)) : nullptr;
    if (memory == nullptr) return found;
    const settings::gpu listed =
        position < given.gpu_count ? given.gpus[position] : settings::gpu{"", given.limit, gpu_account::no_slot};
    auto* made = new (memory)
        gpu_account{given.limit == SIZE_MAX ? SIZE_MAX : listed.limit, given.path, given.account, listed.slot};
    if (accounts[position].compare_exchange_strong(found, made)) return made;
    std::free(memory);
    return found;
}

void gpu_account::prepare(bool takes_claim) {
    claim_slot& own = claim_.slot;
    if (!std::exchange(has_read_terms_, true)) {
        has_terms_ =
            launch_slot_ != no_slot && claim_file{path_}.read(launch_slot_, own) && own.terms.account == account_;
        if (!has_terms_) own = {};
        own.kind = detail::claim_kind::counted;
        own.pid = static_cast<std::uint64_t>(::getpid());
        own.pid_namespace = detail::own_pid_namespace();
        own.peak_bytes = own.refusals = 0;
        own.cpus = {};
        own.log = {};
    }
    if (takes_claim && has_terms_ && !std::exchange(has_claimed_, true)) claim_.take(path_);
}

template <class Change>
void gpu_account::update_launch(Change change) {
    if (!has_terms_) return;
    const claim_file file{path_};
    const detail::account_lock locked{file, account_};
    claim_slot launch;
    if (!file.read(launch_slot_, launch) || launch.terms.account != account_) return;
    change(launch);
    file.write(launch_slot_, launch);
}

bool gpu_account::cover(const counter& used, bool pooled, bool must) {
    const std::lock_guard locked{mutex_};
    const std::size_t bytes = used;
    if (bytes <= claim_.slot.terms.held_bytes) return true;
    prepare(true);
    if (!has_terms_) return true;
    must |= limit == SIZE_MAX;
    // More than is needed, so that most allocations need not touch the file. A pool soon returns to its peak.
    const std::size_t ample = std::max(detail::round_up(bytes, detail::budget_unit), pooled ? peak_ : 0);
    if (!claim_.hold(ample, must) && !claim_.hold(bytes, must)) return false;
    peak_ = std::max(peak_, claim_.slot.terms.held_bytes);
    if (const std::size_t all = claim_.others + claim_.slot.terms.held_bytes; all > account_peak_) {
        account_peak_ = all;
        update_launch([&](claim_slot& launch) { launch.peak_bytes = std::max(launch.peak_bytes, all); });
    }
    return true;
}

void gpu_account::lower(const counter& used, bool pooled) {
    const std::lock_guard locked{mutex_};
    const std::size_t bytes = detail::round_up(used, detail::budget_unit);
    if (claim_.slot.terms.held_bytes > (pooled ? 2 * bytes + 8 * detail::budget_unit : bytes + detail::budget_unit))
        claim_.hold(bytes);
}

gpu_account::figures gpu_account::read(std::size_t own_bytes, std::size_t free_bytes, bool takes_claim) {
    const std::lock_guard locked{mutex_};
    prepare(takes_claim);
    if (!has_terms_) return {limit, own_bytes};
    const detail::claim_standing now =
        has_claimed_ ? claim_.standing() : detail::read_standing(claim_file{path_}, claim_.slot, no_slot);
    const std::size_t budget = claim_.budget(now, [&] { return free_bytes; });
    // The ranks of a launcher that `exec` started each have a part of the account.
    const bool has_whole_account = claim_.slot.entitled.part_of_account == 1;
    return {std::min(budget, limit), own_bytes + (has_whole_account ? now.account_held : 0)};
}

void gpu_account::refuse(std::size_t wanted, std::size_t own_bytes) {
    const std::lock_guard locked{mutex_};
    prepare(true);
    ++refusals_;
    update_launch([&](claim_slot& launch) { refusals_ = ++launch.refusals; });
    if (refusals_ > 1) return;
    line text;
    has_terms_ ? text.add_heading(claim_.slot) : text.add("affinity: process %d: ", ::getpid());
    text.add("--enforce refused ");
    text.add_size(wanted);
    text.add(", with ");
    text.add_size(own_bytes + (has_terms_ ? claim_.standing().account_held : 0));
    text.add(" in use of a budget of ");
    text.add_size(limit);
    text.add(". %s. Later refusals are only counted.\n",
             has_terms_ ? larger_budget_advice(claim_.slot) : "Raise AFFINITY_ENFORCED_BYTES");
    text.write_to(STDERR_FILENO);
}

/// Shells, and Python's workers, end without running destructors.
extern "C" [[gnu::visibility("default")]] void _exit(int code) {
    finish();
    end_process(code);
}

} // namespace affinity::enforce
