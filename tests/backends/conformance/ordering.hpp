#pragma once

// The pool's stream order. The budget holds one block, so every allocation reuses the same memory.

#include "fixtures.hpp"

namespace conformance {

template <rig Rig>
struct one_block_pool : with_context<Rig> {
    using lane = affinity::lane<typename Rig::backend>;
    static constexpr std::size_t bytes = 4 * mib;

    one_block_pool() : with_context<Rig>{{.cap = bytes, .blocking_streams = false}} {}

    void write(const lane& writer, void* block, int value) const {
        this->gpu.runtime().fill(block, static_cast<std::byte>(value), bytes, writer.stream());
    }
    void read(const lane& reader, const void* block) const {
        this->gpu.runtime().copy(host.data(), block, bytes, reader.stream());
    }
    /// Takes the block for `taker`, and overwrites it as soon as that lane's stream allows.
    void overwrite(const lane& taker, const void* expected) const {
        const auto reused = taker.template make_buffer<char>(bytes);
        CHECK(static_cast<const void*>(reused.data()) == expected);
        write(taker, reused.data(), 99);
        taker.synchronize();
    }
    [[nodiscard]] bool has_read(int value) const {
        this->gpu.synchronize();
        return host.holds(value);
    }

    const pinned<typename Rig::backend> host{this->gpu.runtime(), bytes};
    const lane first = this->gpu.make_lane();
    const lane second = this->gpu.make_lane();
};

CONFORMANCE_CASE("a block freed on a busy lane is reused only after that lane's work") {
    one_block_pool<Rig> pool;
    void* block = pool.first.allocate(pool.bytes);
    pool.write(pool.first, block, 1);
    const stall<Rig> busy{pool, pool.first.stream()};
    pool.read(pool.first, block);
    pool.first.deallocate(block, pool.bytes);
    SUBCASE("by another lane") { pool.overwrite(pool.second, block); }
    SUBCASE("with no lane") {
        void* reused = pool.gpu.allocate(pool.bytes);
        pool.write(pool.second, reused, 99);
        pool.second.synchronize();
        pool.gpu.deallocate(reused);
    }
    SUBCASE("by the driver") {
        pool.gpu.trim();
        CHECK(pool.gpu.statistics().held == 0);
    }
    CHECK(pool.has_read(1));
}

CONFORMANCE_CASE("a lane frees another lane's block in its own order") {
    one_block_pool<Rig> pool;
    void* block = pool.first.allocate(pool.bytes);
    const stall<Rig> slow_writer{pool, pool.first.stream()};
    pool.write(pool.first, block, 2);
    pool.second.wait(pool.first);
    const stall<Rig> slow_reader{pool, pool.second.stream()};
    pool.read(pool.second, block);
    pool.second.deallocate(block, pool.bytes);
    pool.overwrite(pool.first, block);
    CHECK(pool.has_read(2));
}

CONFORMANCE_CASE("a free with no lane waits for every stream") {
    one_block_pool<Rig> pool;
    void* block = pool.gpu.allocate(pool.bytes);
    pool.write(pool.first, block, 3);
    const stall<Rig> busy{pool, pool.first.stream()};
    pool.read(pool.first, block);
    pool.gpu.deallocate(block);
    pool.overwrite(pool.second, block);
    CHECK(pool.has_read(3));
}

CONFORMANCE_CASE("a buffer that is taken over is read after its last lane and freed on its new one") {
    one_block_pool<Rig> pool;
    auto handed = pool.first.template make_buffer<char>(pool.bytes);
    const void* block = handed.data();
    const stall<Rig> slow_writer{pool, pool.first.stream()};
    pool.write(pool.first, handed.data(), 4);
    pool.second.take_over(handed);
    const stall<Rig> slow_reader{pool, pool.second.stream()};
    pool.read(pool.second, block);
    handed.reset();
    pool.overwrite(pool.first, block);
    CHECK(pool.has_read(4));
}

CONFORMANCE_CASE("a block freed on an adopted stream is safe after that lane is gone") {
    one_block_pool<Rig> pool;
    const auto stream = pool.gpu.runtime().create_stream(false);
    {
        auto adopted = pool.gpu.adopt_stream(stream);
        void* block = adopted.allocate(pool.bytes);
        pool.write(adopted, block, 5);
        const stall<Rig> busy{pool, stream};
        pool.read(adopted, block);
        adopted.deallocate(block, pool.bytes);
        adopted = {};
        pool.overwrite(pool.second, block);
    }
    CHECK(pool.has_read(5));
    pool.gpu.runtime().destroy_stream(stream);
}

} // namespace conformance
