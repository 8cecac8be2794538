// The work on a categorical critic's atoms, row by row. kernels/categorical.py gives the arrays.
#include "call.h"
#include "exponential.h"
#include "matrix.h"

namespace polyak {
namespace {

// Rows are independent, so the instances under `vmap` are simply more rows.
Matrix as_rows(std::span<float> array, Index columns) {
  return {array.data(), std::ssize(array) / columns, columns};
}

}  // namespace

// From logits to their softmax and its logarithm.
[[gnu::flatten]] void softmax(Call call) {
  const Index atoms = call.settings.whole();
  const Matrix logits = as_rows(call.arguments.all[0], atoms);
  const Matrix p = as_rows(call.results.all[0], atoms), log_p = as_rows(call.results.all[1], atoms);
  for (Index i = 0; i < logits.rows; ++i) {
    Vector most = splat(logits(i, 0));
    for_each_strip(atoms, [&](Strip s) {
      const Vector x = s.trimmed(s.load(logits.row(i)) - most) + most;
      most = x > most ? x : most;
    });
    float largest = most[0];
    for (int lane = 1; lane < kLanes; ++lane) largest = std::max(largest, most[lane]);
    const float sum = sum_along_row(atoms, [&](Strip s) {
      const Vector power = exp(s.load(logits.row(i)) - largest);
      s.store(p.row(i), power);
      return power;
    });
    const float log_sum = std::log(sum), share = 1 / sum;
    for_each_strip(atoms, [&](Strip s) {
      s.store(p.row(i), s.load(p.row(i)) * share);
      s.store(log_p.row(i), s.load(logits.row(i)) - largest - log_sum);
    });
  }
}

// Splits the probability of each value between its two neighbours among evenly spaced atoms.
void project(Call call) {
  const Index count = call.settings.whole(), atoms = call.settings.whole();
  const float low = call.settings.real(), atoms_per_unit = call.settings.real();
  const Matrix values = as_rows(call.arguments.all[0], count);
  const Matrix p = as_rows(call.arguments.all[1], count);
  const Matrix result = as_rows(call.results.all[0], atoms);
  std::fill_n(result.data, result.rows * atoms, 0.0f);
  for (Index i = 0; i < values.rows; ++i) {
    for (Index j = 0; j < count; ++j) {
      const float position = std::clamp((values(i, j) - low) * atoms_per_unit, 0.0f, atoms - 1.0f);
      const Index below = position > 0 ? std::min(static_cast<Index>(position), atoms - 2) : 0;
      const float above_share = p(i, j) * (position - below);  // NaN stays NaN
      result(i, below) += p(i, j) - above_share;
      result(i, below + 1) += above_share;
    }
  }
}

}  // namespace polyak
