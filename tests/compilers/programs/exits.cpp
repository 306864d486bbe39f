// `exits HOW` sums a vector, and leaves in the middle of the loop by return, throw, jump or exit.
#include <csetjmp>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

static std::jmp_buf start;

struct Farewell {
    ~Farewell() { std::puts("farewell"); }
};

// Returns whether to stop, if it returns.
[[gnu::noinline]] bool leave(char how, long sum) {
    if (how == 't') throw sum;
    std::printf("%ld\n", sum);
    if (how == 'j') std::longjmp(start, 1);
    if (how == 'e') std::exit(0);
    return true;
}

[[gnu::noinline]] long kernel(const std::vector<long> &values, char how) {
    long sum = 0;
    for (size_t i = 0; i < values.size(); i++) {
        sum = (3 * sum + values[i]) % 1000003;
        if (i == 200 && leave(how, sum)) break;
    }
    return sum;
}

// Here the calls have handlers, so the loop is left through a landing pad, or goes on after one.
[[gnu::noinline]] long kernel_catching(const std::vector<long> &values) {
    Farewell farewell;
    long sum = 0;
    for (size_t i = 0; i < values.size(); i++) {
        sum += values[i] * i;
        try {
            if (i % 64 == 63) leave('t', sum);
        } catch (long thrown) {
            if (i > 200) throw;
            sum += thrown % 7;
        }
    }
    return sum;
}

#ifdef HANDLER
extern "C" void failamp_handler(const char *function) { std::printf("handled in %s\n", function); }
#endif

int main(int, char **word) {
    static std::vector<long> values(1024);
    for (size_t i = 0; i < values.size(); i++) values[i] = i * i;
    if (setjmp(start)) return 0;
    try {
        bool catches = word[1] == std::string("catch");
        std::printf("%ld\n", catches ? kernel_catching(values) : kernel(values, word[1][0]));
    } catch (long sum) {
        std::printf("%ld\n", sum);
    }
}
