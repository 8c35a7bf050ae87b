#pragma once

#include "machines.hpp"

#include <doctest/doctest.h>

#define CHECK_CONTAINS(text, words) CHECK(doctest::String{std::string{text}.c_str()} == doctest::Contains(words))

/// Checks that `expression` throws an `Error` whose message contains `words`.
#define CHECK_REFUSED(expression, Error, words)                                                                        \
    CHECK_CONTAINS(support::message_of<affinity::Error>([&] { return expression; }), words)
