//! What an instruction makes of its operands. One that is not understood gives an unknown value.

use std::rc::Rc;

use super::arithmetic::{Arithmetic, window};
use super::condition::Condition;
use super::linear::Linear;
use super::state::{Held, State};
use super::walk::Walk;
use crate::typed::{
    Base, Guard, Instruction, Modifier, Opcode, Operand, Register, Value, VariableId,
};
use crate::{Space, Type, flat};

fn is_integer(ty: Type) -> bool {
    use Type::*;
    matches!(ty, B8 | B16 | B32 | B64 | U8 | U16 | U32 | U64 | S8 | S16 | S32 | S64)
}

pub(super) fn is_understood(instruction: &Instruction) -> bool {
    use Opcode::*;
    let mut types = instruction.types.iter().flatten();
    let is_plain = types.all(|ty| is_integer(*ty) || *ty == Type::Pred)
        && instruction.modifiers.choice(&[Modifier::Sat, Modifier::Relu, Modifier::Pack]).is_none();
    is_plain
        && match instruction.opcode {
            Ld | Setp => true,
            Mov => instruction.inputs.len() == 1 && instruction.results.len() == 1,
            opcode => matches!(
                opcode,
                Add | Sub
                    | Mul
                    | Mad
                    | Neg
                    | Not
                    | And
                    | Or
                    | Xor
                    | Shl
                    | Shr
                    | Div
                    | Rem
                    | Min
                    | Max
                    | Selp
                    | Cvt
                    | Cvta
                    | Bfe
                    | Bfi
            ),
        }
}

impl Walk<'_> {
    pub fn math<'s>(&'s mut self, state: &'s mut State) -> Arithmetic<'s> {
        Arithmetic { atoms: &mut self.atoms, known: &state.known, bases: self.inputs.base_count() }
    }

    fn slot<'s>(&'s mut self, state: &'s mut State, register: Register) -> Option<&'s mut Held> {
        let slot = self.shape.slots[register.0 as usize]? as usize;
        Some(if slot < state.slots.len() {
            &mut state.slots[slot]
        } else {
            &mut self.passing[slot]
        })
    }

    pub fn held(&mut self, state: &mut State, register: Register) -> Held {
        self.slot(state, register).cloned().unwrap_or_default()
    }

    fn set(&mut self, state: &mut State, register: Register, held: Held) {
        self.slot(state, register).into_iter().for_each(|slot| *slot = held.clone());
    }

    pub fn width(&self, register: Register) -> u32 {
        self.kernel.function().registers[register.0 as usize].bits()
    }

    /// An unknown register gets an atom, so that a later test of it tells something.
    pub fn register(&mut self, state: &mut State, register: Register) -> Linear {
        if let Some(sum) = self.held(state, register).sum() {
            return Linear::clone(sum);
        }
        let sum = self.atoms.fresh(window(self.width(register), false), 0);
        self.set(state, register, Held::Number(Rc::new(sum.clone())));
        sum
    }

    /// A sum that has the operand's bits.
    fn low_bits(&mut self, state: &mut State, operand: &Operand) -> Linear {
        let bits = operand.ty.bits();
        let sum = match operand.value {
            Value::Register(register) => Some(self.register(state, register)),
            Value::Immediate(value) => Some(Linear::from(i128::from(value))),
            Value::Special(special) => self.inputs.special(special),
            Value::Variable(VariableId::Module(variable), offset) => {
                self.inputs.variable(variable).and_then(|it| it.offset(offset.into()))
            }
            _ => None,
        };
        sum.unwrap_or_else(|| self.atoms.fresh(window(bits, false), 0)).wrapped(bits)
    }

    /// A sum that equals the operand, read as signed or not by its type.
    fn value(&mut self, state: &mut State, operand: &Operand) -> Linear {
        let (sum, bits) = (self.low_bits(state, operand), operand.ty.bits());
        let bounds = window(bits, operand.ty.is_signed());
        self.math(state).fit(&sum, bits, bounds).unwrap_or_else(|| {
            let value = self.atoms.fresh(bounds, sum.zero_bits().min(bits));
            if let Some(register) =
                operand.register().filter(|register| self.width(*register) == bits)
            {
                self.set(state, register, Held::Number(Rc::new(value.clone())));
            }
            value
        })
    }

    pub fn predicate(&mut self, state: &mut State, operand: &Operand) -> Condition {
        match operand.value {
            Value::Register(register) => self.guard(state, Guard { register, negated: false }),
            Value::Immediate(value) => Condition::constant(value != 0),
            _ => Condition::opaque(),
        }
    }

    pub fn guard(&mut self, state: &mut State, guard: Guard) -> Condition {
        match self.held(state, guard.register) {
            Held::Predicate(condition) => condition.negated_if(guard.negated),
            _ => Condition::opaque(),
        }
    }

    pub fn execute(&mut self, state: &mut State, instruction: &Instruction) {
        if instruction.writes().all(|register| self.shape.slots[register.0 as usize].is_none()) {
            return;
        }
        let mut results =
            if is_understood(instruction) { self.results(state, instruction) } else { Vec::new() }
                .into_iter();
        let guard = instruction.guard.map(|guard| self.guard(state, guard));
        // Which of two results a register keeps is not defined.
        let repeats = |register: Register| {
            instruction.writes().filter(|other| *other == register).count() > 1
        };
        for register in instruction.writes() {
            let mut held = results.next().filter(|_| !repeats(register)).unwrap_or_default();
            if let Some(guard) = &guard {
                let old = self.held(state, register);
                held = self.select(state, guard, held, old);
            }
            self.set(state, register, held);
        }
    }

    fn select(&mut self, state: &State, condition: &Condition, a: Held, b: Held) -> Held {
        let [holds, fails] = [false, true]
            .map(|negates| condition.clone().negated_if(negates).given(&self.atoms, &state.known));
        let (Some(holds), Some(fails)) = (&holds, &fails) else {
            return if holds.is_some() { a } else { b };
        };
        let is_zero = |held: &Held| held.sum().is_some_and(|sum| sum.as_constant() == Some(0));
        match Held::either(&mut self.atoms, [(&a, holds), (&b, fails)]) {
            Held::Number(sum) if is_zero(&a) || is_zero(&b) => {
                Held::Gated(Rc::new(Linear::clone(&sum)), condition.clone().negated_if(is_zero(&a)))
            }
            held => held,
        }
    }

    fn results(&mut self, state: &mut State, instruction: &Instruction) -> Vec<Held> {
        let (result, inputs) = (&instruction.results[0], &instruction.inputs);
        match instruction.opcode {
            Opcode::Ld => self.load(instruction),
            Opcode::Setp => {
                let compared = self.compare(state, instruction).unwrap_or_else(Condition::opaque);
                let other = inputs.get(2).map(|input| self.predicate(state, input));
                let logic = instruction.modifiers.choice(&[Modifier::And, Modifier::Or]);
                let combine = |ours: Condition| match (logic, other.clone()) {
                    (_, None) => ours,
                    (Some(Modifier::And), Some(other)) => ours.and(other),
                    (Some(_), Some(other)) => ours.or(other),
                    (None, Some(_)) => Condition::opaque(),
                };
                vec![
                    Held::Predicate(combine(compared.clone())),
                    Held::Predicate(combine(compared.not())),
                ]
            }
            opcode if result.ty == Type::Pred => {
                let [a, b] =
                    [0, inputs.len() - 1].map(|input| self.predicate(state, &inputs[input]));
                vec![Held::Predicate(match opcode {
                    Opcode::Mov => a,
                    Opcode::Not => a.not(),
                    Opcode::And => a.and(b),
                    Opcode::Or => a.or(b),
                    _ => a.clone().and(b.clone().not()).or(a.not().and(b)),
                })]
            }
            _ if result
                .register()
                .is_none_or(|register| self.width(register) != result.ty.bits()) =>
            {
                Vec::new()
            }
            Opcode::Selp => {
                let [a, b] =
                    [0, 1].map(|input| Held::Number(Rc::new(self.low_bits(state, &inputs[input]))));
                let condition = self.predicate(state, &inputs[2]);
                vec![self.select(state, &condition, a, b)]
            }
            _ => vec![Held::number(self.compute(state, instruction), result.ty.bits())],
        }
    }

    fn compare(&mut self, state: &mut State, instruction: &Instruction) -> Option<Condition> {
        use Modifier::*;
        let (left, right) = (&instruction.inputs[0], &instruction.inputs[1]);
        let comparison = instruction.modifiers.choice(&[Eq, Ne, Lt, Le, Gt, Ge, Lo, Ls, Hi, Hs])?;
        if matches!(comparison, Eq | Ne) {
            let bits = left.ty.bits();
            let difference =
                self.low_bits(state, left).plus(-1, &self.low_bits(state, right))?.wrapped(bits);
            // Within one turn of zero, only zero has no low bit set.
            let range = self.math(state).range(&difference);
            if range.is_some_and(|(least, most)| (-least).max(most) < 1 << bits) {
                return Some(Condition::zero(difference).negated_if(comparison == Ne));
            }
        }
        let difference = self.value(state, left).plus(-1, &self.value(state, right))?;
        Some(match comparison {
            Eq | Ne => Condition::zero(difference).negated_if(comparison == Ne),
            Ge | Hs | Lt | Lo => {
                Condition::at_least_zero(difference).negated_if(matches!(comparison, Lt | Lo))
            }
            _ => Condition::at_least_zero(difference.offset(-1)?)
                .negated_if(matches!(comparison, Le | Ls)),
        })
    }

    pub fn address(&mut self, state: &mut State, operand: &Operand) -> Option<(Linear, u32)> {
        match operand.value {
            Value::Address(Base::Register(base), offset) => {
                let bits = self.width(base);
                Some((self.register(state, base).offset(offset.into())?.wrapped(bits), bits))
            }
            Value::Address(Base::Absolute, offset) => Some((Linear::from(i128::from(offset)), 64)),
            _ => None,
        }
    }

    /// Only a parameter at a place that is written in the instruction is known. It cannot fail or change.
    fn load(&mut self, load: &Instruction) -> Vec<Held> {
        let place = self.kernel.parameter_place(load);
        let element = |(index, result): (u32, &Operand)| {
            let known = place.and_then(|start| {
                self.inputs.parameter(start + index * result.ty.bytes(), result.ty)
            });
            let is_extended = result.ty.bits() < 32;
            let bounds = window(result.ty.bits(), result.ty.is_signed());
            Held::number(known.or_else(|| is_extended.then(|| self.atoms.fresh(bounds, 0))), 64)
        };
        (0..).zip(&load.results).map(element).collect()
    }

    fn compute(&mut self, state: &mut State, instruction: &Instruction) -> Option<Linear> {
        use Opcode::*;
        let (opcode, inputs, bits) =
            (instruction.opcode, &instruction.inputs, instruction.results[0].ty.bits());
        let needs_values = matches!(opcode, Shr | Div | Rem | Min | Max)
            || instruction.modifiers.choice(&[Modifier::Wide, Modifier::Hi]).is_some()
            || inputs[0].ty.bits() < bits;
        let mut read = |input: usize| match inputs.get(input) {
            Some(operand) if needs_values && input < 2 => self.value(state, operand),
            Some(operand) => self.low_bits(state, operand),
            None => Linear::default(),
        };
        let [a, b, c, d] = [read(0), read(1), read(2), read(3)];
        let mut math = self.math(state);
        let small =
            |sum: &Linear| sum.as_constant().filter(|count| (0..bits.into()).contains(count));
        match opcode {
            Mov | Cvt => Some(a),
            Cvta => {
                let space = instruction.modifiers.space().unwrap_or(Space::Global);
                let start = i128::from(flat::window(space));
                match (space, instruction.has(Modifier::To)) {
                    (_, true) => a.offset(-start),
                    // Only these are sure to be their own `flat::shared_offset`.
                    (Space::Shared, false) => math.fit(&a, 64, window(32, true))?.offset(start),
                    (_, false) => a.offset(start),
                }
            }
            Add => a.plus(1, &b),
            Sub => a.plus(-1, &b),
            Neg => a.times(-1),
            Not => a.times(-1)?.offset(-1),
            Mul | Mad if instruction.has(Modifier::Hi) => {
                // A reciprocal of 2^31 or more is written as a negative number, and the dividend is added back.
                let turns = i128::from(b.as_constant().is_some_and(|factor| factor < 0));
                let product = math.product(&a, &b.offset(turns << bits)?)?;
                math.quotient(&product, 1 << bits)?.plus(-turns, &a)?.plus(1, &c)
            }
            Mul | Mad => math.product(&a, &b)?.plus(1, &c),
            Shl => a.times(1 << small(&b)?),
            Shr => math.quotient(&a, 1 << small(&b)?),
            Div | Rem => math.divide(&a, &b, opcode == Rem),
            Min => math.minimum(&a, &b),
            Max => math.minimum(&a.times(-1)?, &b.times(-1)?)?.times(-1),
            And => math.and(&a, &b, bits),
            Or | Xor => math.or(&a, &b, bits, opcode == Xor),
            Bfi => {
                let (start, length) = (small(&c)?, small(&d)?);
                let field = ((1 << length) - 1) << start;
                let inserted =
                    math.and(&a.times(1 << start)?.wrapped(bits), &Linear::from(field), bits)?;
                math.and(&b, &Linear::from(!field), bits)?.plus(1, &inserted)
            }
            Bfe => {
                let (start, length) = (small(&b)?, small(&c).filter(|length| *length > 0)?);
                let field =
                    math.quotient(&a, 1 << start).filter(|_| start + length <= bits.into())?;
                let unsigned = math.remainder(&field, 1 << length);
                let signed = window(length as u32, true);
                match inputs[0].ty.is_signed() {
                    false => Some(unsigned),
                    true if length == 1 => unsigned.times(-1),
                    true => math
                        .fit(&unsigned, length as u32, signed)
                        .or_else(|| Some(math.atoms.fresh(signed, 0))),
                }
            }
            _ => None,
        }
    }
}
