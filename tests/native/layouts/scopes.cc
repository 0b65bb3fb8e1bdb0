// One call of getppid, under inlined functions to which gcc gives no mangled names.
#include <unistd.h>

#define INLINED __attribute__((always_inline)) inline

static volatile long sink;

namespace job {
namespace {
struct Solver {
    INLINED void step();
};

INLINED void Solver::step() { sink += getppid(); }
}  // namespace

static INLINED void solve() { Solver().step(); }

__attribute__((noinline)) static void run(long constant) {
    solve();
    sink += constant;
}
}  // namespace job

int main() {
    job::run(7);
    return 0;
}
