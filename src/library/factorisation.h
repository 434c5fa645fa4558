#pragma once

// How Cholesky factorisations, triangular solves and LU divide their work among threads.

#include <cstdint>

namespace hotstart::library::factorisation {

// In multiply-adds of a matrix product.
constexpr double kMinWorkPerThread = 200e3;
constexpr double kWorkPerElement = 32;

constexpr int64_t kPartsPerWorker = 4;

/// A batch that is cut at multiples of this leaves no vector partly filled.
constexpr int64_t kBatchLanes = 16;

}  // namespace hotstart::library::factorisation
