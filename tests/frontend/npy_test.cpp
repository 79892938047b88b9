#include "frontend/npy.hpp"

#include "support/random_graph.hpp"

namespace fusion_cache::test {
namespace {

std::string file_with(const std::string& header, const std::string& data, char version = 1) {
  return std::string("\x93NUMPY") + version + '\0' +
         bytes_of(version == 1 ? DType::U16 : DType::U32, {static_cast<double>(header.size() + 1)}) + header + '\n' +
         data;
}

std::string header_of(const std::string& type, const std::string& shape, bool is_fortran = false) {
  return "{'descr': '" + type + "', 'fortran_order': " + (is_fortran ? "True" : "False") + ", 'shape': " + shape +
         ", }";
}

definition::Array read(const std::string& file) { return frontend::parse_npy(file, "x.npy"); }

Numbers values_in(const std::string& file) {
  const definition::Array array = read(file);
  return numbers_of(array.type, array.bytes);
}

TEST_SUITE_BEGIN("npy");

TEST_CASE("a written file is what NumPy would write") {
  const std::string data = bytes_of(DType::F32, {1, 2, 3});
  std::string header = header_of("<f4", "(3,)");
  header.resize(117, ' ');
  CHECK(frontend::print_npy({DType::F32, {3}, data}) == file_with(header, data));
}

TEST_CASE("every type and rank comes back as it was written, bf16 as f32") {
  for (const DType type : all_types()) {
    for (const Input& input : std::vector<Input>{{{}, {1}}, {{2, 0}, {}}, {{3, 1}, {1, 0, 1}}}) {
      const definition::Array array = read(frontend::print_npy({type, input.shape, bytes_of(type, input.values)}));
      CHECK(array.type == (type == DType::BF16 ? DType::F32 : type));
      CHECK(array.shape == input.shape);
      CHECK(numbers_of(array.type, array.bytes) == input.values);
    }
  }
}

TEST_CASE("Fortran order is read into row-major order") {
  const std::string columns = bytes_of(DType::I16, {0, 6, 2, 8, 4, 10, 1, 7, 3, 9, 5, 11});
  CHECK(values_in(file_with(header_of("<i2", "(2, 3, 2)", true), columns)) ==
        Numbers{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11});
}

TEST_CASE("big-endian elements are read") {
  CHECK(values_in(file_with(header_of(">i2", "(2,)"), "\x01\x02\xFF\xFE")) == Numbers{258, -2});
  CHECK(values_in(file_with(header_of(">f4", "()"), std::string("\x3F\xC0\0\0", 4))) == Numbers{1.5});
}

TEST_CASE("versions 2 and 3 are read, and so are headers from other writers") {
  CHECK(values_in(file_with(header_of("|u1", "(2,)"), "\x07\x09", 2)) == Numbers{7, 9});
  CHECK(values_in(file_with(header_of("|u1", "(2,)"), "\x07\x09", 3)) == Numbers{7, 9});
  CHECK(values_in(file_with(R"({"shape":(1L,2L),"fortran_order":False,"descr":"<u1"})", "\x07\x09")) == Numbers{7, 9});
}

TEST_CASE("a malformed file is refused with its name and the cause") {
  CHECK_REFUSED(read("1.0, 2.0, 3.0, 4.0\n"), "cannot read x.npy: it is not a .npy file");
  CHECK_REFUSED(read(file_with(header_of("|u1", "(1,)"), "a", 4)), "version");
  CHECK_REFUSED(read(file_with(header_of("<f4", "(2,)"), "abcd")), "needs 8 bytes of data, but it has 4");
  CHECK_REFUSED(read(file_with(header_of("<c8", "(1,)"), "abcdefgh")), "element type");
  CHECK_REFUSED(read(file_with(header_of("|O", "(1,)"), "abcdefgh")), "element type");
  CHECK_REFUSED(read(file_with(header_of("|u1", "(-1,)"), "")), "other than sizes");
  CHECK_REFUSED(read(file_with(header_of("|u1", "(4294967296, 4294967296)"), "")), "too large");
  CHECK_REFUSED(read(file_with(header_of("|u1", "(1, 1, 1, 1, 1, 1, 1, 1, 1)"), "a")), "9 axes");
  CHECK_REFUSED(read(file_with("{'descr': '|u1', 'fortran_order': False}", "a")), "no 'shape'");
}

TEST_CASE("a file that is cut anywhere is refused") {
  const std::string file = frontend::print_npy({DType::I32, {2, 2}, bytes_of(DType::I32, {1, 2, 3, 4})});
  for (std::size_t size = 0; size < file.size(); ++size) CHECK_REFUSED(read(file.substr(0, size)), "cannot read x.npy");
}

TEST_SUITE_END();

}  // namespace
}  // namespace fusion_cache::test
