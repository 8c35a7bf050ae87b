#include "objects.hpp"

#include <cstdio>

int main() {
    const std::string fault = owner_shares_a_context();
    std::puts(fault.empty() ? "two shared objects use one context" : fault.c_str());
    return fault.empty() ? 0 : 1;
}
