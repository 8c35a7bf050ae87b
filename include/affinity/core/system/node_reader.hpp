#pragma once

#include <affinity/core/system/amdgpu.hpp>
#include <affinity/core/system/node_claims.hpp>
#include <affinity/core/system/nvml.hpp>
#include <affinity/core/system/rank_cpus.hpp>
#include <affinity/detail/any_backend.hpp>

#include <thread>

namespace AFFINITY_NAMESPACE::detail {

/// What start-up learns from the operating system. A backend may bring its own, as a member `node()`.
class node_reader {
public:
    /// Fills in the host name and the boot id.
    virtual void name(rank_record& record) const = 0;
    /// Fills in where the rank runs.
    virtual void locate_rank(rank_record& record, const environment& variables) const = 0;
    /// The runtime's devices, with what the system knows of each: with `read_usage`, who holds their memory too.
    /// Makes no context.
    [[nodiscard]] virtual std::vector<device_info> list_devices(any_backend& runtime, bool read_usage) const = 0;
    /// False where the node is known to have other GPUs than these, which a cgroup or a container hides.
    [[nodiscard]] virtual bool is_whole_node(std::span<const device_info> listed) const = 0;
    [[nodiscard]] virtual std::vector<memory_limit> memory_limits() const = 0;
    /// The file of the claims that this process sees. Throws `group_error`.
    [[nodiscard]] virtual std::string claims_path(const options& settings, const environment& variables) const = 0;
    [[nodiscard]] virtual std::size_t process_key() const = 0;

protected:
    ~node_reader() = default;
};

/// Starts NVML on another thread, while the CUDA driver starts on this one.
class background_nvml {
public:
    background_nvml() {
        try {
            starter_ = std::thread{[this] { session_.emplace().attach_gpus(); }};
        } catch (const std::system_error&) { // the process may have no more threads, so `session` starts it
        }
    }
    ~background_nvml() {
        if (starter_.joinable()) starter_.join();
    }

    [[nodiscard]] const nvml_session& session() {
        if (starter_.joinable()) starter_.join();
        return session_ ? *session_ : session_.emplace();
    }

private:
    std::optional<nvml_session> session_;
    std::thread starter_;
};

class linux_node final : public node_reader {
public:
    void name(rank_record& record) const override {
        record.hostname = host_name();
        record.boot_id = boot_id();
    }
    void locate_rank(rank_record& record, const environment& variables) const override {
        const std::vector<int> cpus = rank_cpus(variables);
        record.cpus = cpu_list_text(cpus);
        record.numa = numa_nodes_of(cpus);
        record.sockets = sockets_of(cpus);
    }
    std::vector<device_info> list_devices(any_backend& runtime, bool read_usage) const override {
        std::optional<background_nvml> nvml;
        if (read_usage && runtime.name() == "CUDA") nvml.emplace();
        std::vector<device_info> devices = runtime.devices();
        for (device_info& device : devices) {
            locate_device(device);
            if (nvml) nvml->session().read_limits(device, read_small_file("/proc/self/cgroup").value_or(""));
            if (!read_usage || device.integrated) continue; // an integrated GPU's memory is the host's
            if (nvml) {
                nvml->session().read_usage(device, has_cuda_context(device.ordinal));
            } else {
                read_amdgpu_usage(device);
            }
        }
        return devices;
    }
    bool is_whole_node(std::span<const device_info> listed) const override {
        const std::size_t count = listed.empty() ? 0 : count_with_same_driver(listed.front().pci);
        return count == 0 || count == listed.size();
    }
    std::vector<memory_limit> memory_limits() const override { return host_memory_limits(); }
    std::string claims_path(const options& settings, const environment& variables) const override {
        // A script may have named another meeting directory since `exec` opened the account.
        const std::string inherited = account_in(variables).path;
        return inherited.ends_with(job_file_name("")) ? inherited : claims_path_in(settings.meeting_directory, "");
    }
    std::size_t process_key() const override { return own_process_key(); }
};

AFFINITY_CORE const node_reader& this_node() {
    static constexpr linux_node node{};
    return node;
}

AFFINITY_CORE void name_node(const node_reader& node, rank_record& record) { node.name(record); }

/// The node that a rank's record describes. The record and the path must outlive this object.
class recorded_node final : public node_reader {
public:
    recorded_node(const rank_record& record, const std::string& claims, std::uintptr_t process)
        : recorded_{record}, claims_path_{claims}, process_{process} {}

    void name(rank_record& record) const override {
        record.hostname = recorded_.hostname;
        record.boot_id = recorded_.boot_id;
    }
    void locate_rank(rank_record& record, const environment& /*variables*/) const override {
        record.cpus = recorded_.cpus;
        record.numa = recorded_.numa;
        record.sockets = recorded_.sockets;
        record.granted = recorded_.granted;
        record.shards = std::max(record.shards, recorded_.shards);
        record.enforced = recorded_.enforced;
        if (record.masks.empty()) record.masks = recorded_.masks;
    }
    std::vector<device_info> list_devices(any_backend& runtime, bool read_usage) const override {
        std::vector<device_info> devices = runtime.devices();
        if (!read_usage) forget_usage(devices);
        return devices;
    }
    bool is_whole_node(std::span<const device_info> /*listed*/) const override { return true; }
    std::vector<memory_limit> memory_limits() const override { return recorded_.memory_limits; }
    std::string claims_path(const options& /*settings*/, const environment& /*variables*/) const override {
        return claims_path_;
    }
    std::size_t process_key() const override { return own_process_key(process_); }

private:
    const rank_record& recorded_;
    const std::string& claims_path_;
    std::uintptr_t process_;
};

} // namespace AFFINITY_NAMESPACE::detail
