#include <cstddef>

std::size_t solve_alone();

int main() { return solve_alone() == 8192 ? 0 : 1; }
