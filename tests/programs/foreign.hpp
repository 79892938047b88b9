#pragma once

// What the plain OpenCL programs share.

#include <CL/cl.h>

#include <array>
#include <fstream>
#include <sstream>
#include <string>

inline void check(cl_int status, int line) {
  if (status != CL_SUCCESS)
    throw std::runtime_error("status " + std::to_string(status) + " in line " + std::to_string(line));
}
#define CHECK(call) check(call, __LINE__)

template <class T, class Query, class... Args>
T ask(Query query, Args... args) {
  T value{};
  CHECK(query(args..., sizeof(T[1]), &value, nullptr));
  return value;
}
using Text = std::array<char, 10'000>;

inline std::string text_in(const std::string& file) {
  return (std::ostringstream() << std::ifstream(file).rdbuf()).str();
}

inline cl_program program_from(cl_context context, const std::string& text) {
  const char* first = text.c_str();
  return clCreateProgramWithSource(context, 1, &first, nullptr, nullptr);
}
