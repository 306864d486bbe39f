// Keeps the register allocator from parting an access from its barrier.
//
// A spilled register is reloaded for the access, and once more for the barrier after it. A fault in
// the first would then be lost. Here the barrier gets the first, and the second goes.

#include "llvm/CodeGen/MachineFunctionPass.h"
#include "llvm/CodeGen/MachineFrameInfo.h"
#include "llvm/CodeGen/Passes.h"
#include "llvm/CodeGen/TargetInstrInfo.h"
#include "llvm/CodeGen/TargetPassConfig.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/Target/RegisterTargetPassConfigCallback.h"

using namespace llvm;

namespace {
bool is_barrier(const MachineInstr &instruction) {
  return instruction.isInlineAsm() &&
         StringRef(instruction.getOperand(InlineAsm::MIOp_AsmString).getSymbolName())
             .starts_with("/* failamp");
}

struct Reloads : MachineFunctionPass {
  static inline char ID;
  const TargetInstrInfo *instructions;
  const TargetRegisterInfo *registers;

  Reloads() : MachineFunctionPass(ID) {}
  StringRef getPassName() const override { return "FailAmp reloads"; }

  bool runOnMachineFunction(MachineFunction &function) override {
    instructions = function.getSubtarget().getInstrInfo();
    registers = function.getSubtarget().getRegisterInfo();
    bool changed = false;
    for (MachineBasicBlock &block : function) {
      // The last two reloads of each slot since a barrier, with no spill to it after the first.
      DenseMap<int, std::pair<MachineInstr *, MachineInstr *>> reloads;
      for (MachineInstr &instruction : block) {
        int slot;
        if (is_barrier(instruction)) {
          for (auto [_, pair] : reloads)
            changed |= pair.first && forward(*pair.first, *pair.second, instruction);
          reloads.clear();
        } else if (reloaded(instruction, slot)) {
          reloads[slot] = {reloads[slot].second, &instruction};
        } else if (instruction.mayStore()) {
          for (MachineOperand &operand : instruction.operands())
            if (operand.isFI())
              reloads.erase(operand.getIndex());
        }
      }
    }
    return changed;
  }

  bool reloaded(MachineInstr &instruction, int &slot) const {
    return instructions->isLoadFromStackSlot(instruction, slot) &&
           instruction.getMF()->getFrameInfo().isSpillSlotObjectIndex(slot);
  }

  bool forward(MachineInstr &first, MachineInstr &second, MachineInstr &barrier) const {
    Register from = first.getOperand(0).getReg(), to = second.getOperand(0).getReg();
    auto between = make_range(std::next(first.getIterator()), second.getIterator());
    auto reads = [&](Register which) {
      return [=](MachineInstr &one) { return one.readsRegister(which, registers); };
    };
    auto writes = [&](Register which) {
      return [=](MachineInstr &one) { return one.modifiesRegister(which, registers); };
    };
    auto access = find_if(between, reads(from));
    if (first.getOpcode() != second.getOpcode() || !barrier.readsRegister(to, nullptr) ||
        access == between.end() || !access->mayLoadOrStore() || access->isCall())
      return false;

    if (none_of(between, writes(from))) {
      for (MachineInstr &one : between)
        one.clearRegisterKills(from, registers);
      if (from != to)
        instructions->copyPhysReg(*second.getParent(), second, {}, to, from, false);
    } else if (none_of(between, reads(to)) && none_of(between, writes(to)) &&
               none_of(make_range(between.begin(), access), writes(from)) &&
               writes(from)(*access) && redirect(*access, from, to)) {
      // The access loads into its own address register, so it takes the barrier's.
      first.getOperand(0).setReg(to);
    } else {
      errs() << "stencilguard: warning: " << barrier.getMF()->getName()
             << ": an access that was counted as protected is not, for lack of registers\n";
      return false;
    }
    second.eraseFromParent();
    return true;
  }

  // Has the access read `to` in place of `from`, if it can.
  bool redirect(MachineInstr &access, Register from, Register to) const {
    SmallVector<MachineOperand *> uses;
    for (MachineOperand &use : access.all_uses()) {
      if (!use.getReg() || !registers->regsOverlap(use.getReg(), from))
        continue;
      auto *allowed = access.getRegClassConstraint(use.getOperandNo(), instructions, registers);
      if (use.getReg() != from || use.isTied() || !allowed || !allowed->contains(to))
        return false;
      uses.push_back(&use);
    }
    for (MachineOperand *use : uses) {
      use->setReg(to);
      use->setIsKill(false);
    }
    return true;
  }
};
} // namespace

void forward_reloads_to_barriers() {
  static RegisterTargetPassConfigCallback callback([](auto &, auto &, TargetPassConfig *passes) {
    passes->insertPass(&StackSlotColoringID, IdentifyingPassPtr(new Reloads));
  });
}
