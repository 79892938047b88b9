#pragma once

// Local memory for tensor cores. An address there is a `uint`.

#include "codegen/tile/matrix.hpp"

namespace fusion_cache::codegen {

/// The 16-bit elements in 16 bytes: the unit of copying, and a row of what `ldmatrix` reads.
inline constexpr std::int64_t kChunk = 8;
/// The depth of one multiplication, and the rows of a warp's band of sums.
inline constexpr std::int64_t kFragment = 16;

/// A kernel's local memory, which its blocks take pieces of.
class LocalMemory {
 public:
  /// What aligning the start for `wgmma` can cost.
  static constexpr std::int64_t kAlignment = 1024;

  /// Declares `bytes`, among which is `kAlignment` if `is_for_wgmma`.
  LocalMemory(KernelWriter& kernel, std::int64_t bytes, bool is_for_wgmma);
  /// The address of the next `bytes`.
  std::string take(std::int64_t bytes);
  /// Hands the same memory out again.
  void reuse() { used_ = 0; }

 private:
  std::string start_;
  std::int64_t bytes_;
  std::int64_t used_ = 0;
};

/// "*(local uint4*)(size_t)(address)".
std::string in_local_memory(const Vector& type, const std::string& address);

/// A tile of a 16-bit matrix in local memory. Its lines run the way that global memory does, and are cut into panels of
/// up to 128 bytes. The chunks of each line are permuted, so that the same chunk of eight lines lies in eight banks.
struct Slab {
  static constexpr std::int64_t kWidestPanel = 64;

  bool along_inner;
  std::int64_t outer;
  std::int64_t inner;
  std::int64_t panel = kWidestPanel;  ///< elements in a panel's line; `wgmma` needs the widest

  /// With the narrower panels where they save memory.
  static Slab compact(bool along_inner, std::int64_t outer, std::int64_t inner);

  [[nodiscard]] std::int64_t lines() const { return along_inner ? outer : inner; }
  [[nodiscard]] std::int64_t places() const { return along_inner ? inner : outer; }
  [[nodiscard]] std::int64_t panel_bytes() const { return lines() * panel * 2; }
  [[nodiscard]] std::int64_t bytes() const;
  /// Where the chunk with this place starts. `low_line` agrees with the line in its three lowest bits.
  [[nodiscard]] std::string offset(const std::string& line, const std::string& place,
                                   const std::string& low_line) const;
};

/// The work-items that copy a slab together.
struct Copiers {
  std::string item;  ///< a `uint` below the count
  std::int64_t count;
};

/// Copies windows of a matrix into slabs, with zeros past the end of the inner axis. Where the matrix lies in memory as
/// it is, in aligned chunks, the copies are asynchronous. Otherwise its elements are computed and stored.
class SlabLoader {
 public:
  /// A window fills `outer_length` of the slab's outer axis, from `outer_start` on.
  SlabLoader(Emitter& emitter, Matrix matrix, const Slab& slab, Copiers copiers, std::int64_t outer_start,
             std::int64_t outer_length);
  SlabLoader(Emitter& emitter, const Matrix& matrix, const Slab& slab, Copiers copiers)
      : SlabLoader(emitter, matrix, slab, std::move(copiers), 0, slab.outer) {}

  static bool is_asynchronous(const KernelSpec& spec, const Matrix& matrix);
  void copy(const std::string& address, const Window& window);

 private:
  struct Piece {
    std::string step;
    std::string outer;
    std::string inner;
    std::string target;
  };

  struct Source {
    std::string pointer;
    std::string is_inside = {};  ///< false in a padding; empty where there is none
  };

  void for_each_piece(const std::string& address, std::int64_t first_place, std::int64_t width,
                      const std::function<void(const Piece&)>& body);
  void copy_evenly(const std::string& address, const Window& window, const ir::Size& pitch);
  Source source_of(plan::ValueId id, const Site& site);
  void compute(const Window& window, const Piece& piece, std::int64_t width);

  Emitter& emitter_;
  KernelWriter& kernel_;
  Matrix matrix_;
  Slab slab_;
  Copiers copiers_;
  Slab part_;  // the lengths that a window fills
  std::int64_t outer_start_;
};

}  // namespace fusion_cache::codegen
