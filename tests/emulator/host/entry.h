// Gives a kernel a uniform entry point and a description of its parameters.
#pragma once

#include "block.h"

namespace emu {

// `kind` is NumPy's letter for a number, 'V' for a struct, or '*' for void. For a pointer, `kind`
// and `size` are those of what it points to.
struct Parameter {
  int is_pointer, kind, size;
};

template <class T> constexpr Parameter describe() {
  if constexpr (__is_same(T, void)) return {0, '*', 1};
  else if constexpr (__is_class(T) || __is_union(T)) return {0, 'V', sizeof(T)};
  else if constexpr (__is_same(T, bool)) return {0, 'b', 1};
  else if constexpr (__is_same(T, float) || __is_same(T, double)) return {0, 'f', sizeof(T)};
  else return {0, T(-1) < T(0) ? 'i' : 'u', sizeof(T)};
}

template <class T> constexpr Parameter parameter = describe<T>();
template <class T> constexpr Parameter parameter<T*>{1, describe<T>().kind, describe<T>().size};
template <class T> constexpr Parameter parameter<const T*> = parameter<T*>;

template <class... A> const Parameter* parameters(void (*)(A...)) {
  static constexpr Parameter all[] = {parameter<A>..., {}};
  return all;
}

template <int... I> struct Indices {};
template <class... A, int... I> void call(void (*kernel)(A...), void** values, Indices<I...>) {
  kernel(*static_cast<A*>(values[I])...);
}
template <class... A> void call(void (*kernel)(A...), void** values) {
  call(kernel, values, Indices<__integer_pack(int(sizeof...(A)))...>{});
}

inline void launch_bounds(unsigned threads, int = 0) {
  if (blockDim.x * blockDim.y * blockDim.z > threads)
    fault("the block exceeds __launch_bounds__(%u)", threads);
}

}  // namespace emu

#define EMU_EXPORT(...) \
  extern "C" void emu_entry(void** values) { emu::call(&__VA_ARGS__, values); } \
  extern "C" const emu::Parameter* emu_parameters() { return emu::parameters(&__VA_ARGS__); }
