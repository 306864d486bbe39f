// Registers the pass with a compiler or linker of LLVM 22, which LLVM's C API cannot do.

#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/TargetSelect.h"

#include <mutex>

using namespace llvm;

// As in lib.rs.
enum class Stage : int { Start, BeforeLink, Last };

extern "C" void failamp_run(Module *, Stage, bool optimised);
// In reloads.cpp.
void forward_reloads_to_barriers();

namespace {
struct FailAmp : PassInfoMixin<FailAmp> {
  Stage stage;
  bool optimised;
  FailAmp(Stage stage, OptimizationLevel level)
      : stage(stage), optimised(level != OptimizationLevel::O0) {}
  static bool isRequired() { return true; }
  PreservedAnalyses run(Module &module, ModuleAnalysisManager &) {
    failamp_run(&module, stage, optimised);
    return PreservedAnalyses::none();
  }
};
} // namespace

// Both passes can part an access from its barriers: the scheduler by moving other work between them,
// which then takes the register, and copy propagation by giving the access a copy. Neither can be
// turned off for one function.
static void keep_accesses_with_barriers() {
  for (auto [name, value] : {std::pair{"enable-misched", "false"}, {"disable-copyprop", "true"}})
    cl::getRegisteredOptions()[name]->addOccurrence(0, name, value);
}

extern "C" void failamp_register(PassBuilder *builder) {
  static std::once_flag once;
  std::call_once(once, [] {
    keep_accesses_with_barriers();
    forward_reloads_to_barriers();
    // Barriers are inline assembly, which flang does not expect.
    InitializeAllAsmParsers();
  });
  builder->registerPipelineStartEPCallback(
      [](auto &passes, auto level) { passes.addPass(FailAmp(Stage::Start, level)); });
  builder->registerOptimizerLastEPCallback([](auto &passes, auto level, auto phase) {
    bool early = phase == ThinOrFullLTOPhase::ThinLTOPreLink ||
                 phase == ThinOrFullLTOPhase::FullLTOPreLink;
    passes.addPass(FailAmp(early ? Stage::BeforeLink : Stage::Last, level));
  });
  builder->registerFullLinkTimeOptimizationLastEPCallback(
      [](auto &passes, auto level) { passes.addPass(FailAmp(Stage::Last, level)); });
  builder->registerPipelineParsingCallback([](StringRef name, ModulePassManager &passes, auto) {
    if (name == "failamp")
      passes.addPass(FailAmp(Stage::Last, OptimizationLevel::O2));
    return name == "failamp";
  });
}

extern "C" void failamp_fail(Module *module, const char *message) {
  module->getContext().emitError(message);
}
