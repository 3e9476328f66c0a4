// KISS FFT's template, instantiated on a vector of doubles so that each lane is a transform of its own.
// mk/cpu.mk compiles this once per instruction set, with VECTOR_BYTES and the name TRANSFORM.
#include <cmath>
#include <complex>
#include <new>
#include <type_traits>

#include "cpu/isa/transform.h"

namespace {

// The library's "real number". It makes its constants in this type too, so single numbers convert both ways.
struct Lanes {
    typedef double Vector __attribute__((vector_size(VECTOR_BYTES)));
    Vector all;

    Lanes() = default;
    Lanes(double value) : all(value - Vector{}) {
    }
    Lanes(Vector vector) : all(vector) {
    }
    operator double() const {
        return all[0];
    }
};

template <typename Whole>
using IfWhole = std::enable_if_t<std::is_integral<Whole>::value, Lanes>;

inline Lanes operator+(Lanes a, Lanes b) {
    return a.all + b.all;
}
inline Lanes operator-(Lanes a, Lanes b) {
    return a.all - b.all;
}
inline Lanes operator-(Lanes a) {
    return -a.all;
}
inline Lanes operator*(Lanes a, Lanes b) {
    return a.all * b.all;
}
template <typename Whole>
IfWhole<Whole> operator*(Whole a, Lanes b) {
    return static_cast<double>(a) * b.all;
}

} // namespace

// Only what the library uses; the standard's free operators build on the compound ones.
template <>
class std::complex<Lanes> {
  public:
    complex() = default;
    complex(Lanes real_part, Lanes imaginary_part = 0.0) : re(real_part), im(imaginary_part) {
    }
    // Spelt out, because GCC would copy the whole object in 16-byte pieces.
    complex(const complex &other) : re(other.re.all), im(other.im.all) {
    }
    complex &operator=(const complex &other) {
        re.all = other.re.all;
        im.all = other.im.all;
        return *this;
    }
    Lanes real() const {
        return re;
    }
    Lanes imag() const {
        return im;
    }
    complex &operator+=(const complex &other) {
        return *this = {re + other.re, im + other.im};
    }
    complex &operator-=(const complex &other) {
        return *this = {re - other.re, im - other.im};
    }
    complex &operator*=(const complex &other) {
        return *this = {re * other.re - im * other.im, re * other.im + im * other.re};
    }
    complex &operator*=(Lanes factor) {
        return *this = {re * factor, im * factor};
    }

  private:
    Lanes re, im;
};

template <>
std::complex<Lanes> std::exp(const std::complex<Lanes> &power) {
    const std::complex<double> result = std::exp(std::complex<double>(power.real(), power.imag()));
    return {result.real(), result.imag()};
}

#include <kissfft/kissfft.hh>

namespace {

using Plan = kissfft<Lanes>;

// Flattened, so that no shared template of the standard library is emitted with this file's instructions.
__attribute__((flatten)) void *create(size_t length) {
    try {
        return new Plan(length, false);
    } catch (const std::bad_alloc &) {
        return nullptr;
    }
}

__attribute__((flatten)) void destroy(void *plan) {
    delete static_cast<Plan *>(plan);
}

void run(const void *plan, const void *from, void *to) {
    static_cast<const Plan *>(plan)->transform(static_cast<const Plan::cpx_t *>(from),
                                               static_cast<Plan::cpx_t *>(to));
}

} // namespace

const Transform TRANSFORM = {create, destroy, run};
