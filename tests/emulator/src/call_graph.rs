//! Who calls whom in a Thumb program, and how much stack that takes, read from its machine code.
//!
//! Every doubt is settled upwards: a frame is all that a function ever takes, a tail call keeps its
//! caller's frame, and a call through a register may reach any function whose address is taken.

use anyhow::{Context, Result, bail, ensure};
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fmt;

/// What the linker puts between functions. It reads as a branch.
const PADDING: &str = "d4d4";

type Address = u32;

#[derive(Debug, Default)]
struct Function {
    name: String,
    /// The bytes that it takes from the stack.
    frame: usize,
    /// An instruction that takes an unknown amount more.
    unbounded: Option<String>,
    callees: BTreeSet<Address>,
}

/// The functions of a program.
#[derive(Debug)]
pub struct CallGraph(BTreeMap<Address, Function>);

/// Functions of which each calls the next, with their frames in bytes.
#[derive(Clone, Debug, Default)]
pub struct Chain(Vec<(String, usize)>);

impl Chain {
    /// The bytes of stack that they take together.
    pub fn stack(&self) -> usize {
        self.0.iter().map(|(_, frame)| frame).sum()
    }
}

impl fmt::Display for Chain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|(name, frame)| writeln!(f, "{frame:6}  {name}"))
    }
}

impl CallGraph {
    /// Reads the output of `objdump -d` and of `readelf -r`.
    pub(crate) fn parse(code: &str, relocations: &str) -> Result<Self> {
        ensure!(relocations.contains("R_ARM_THM_CALL"), "it was linked without --emit-relocs");
        let starts: BTreeSet<_> = code.lines().filter_map(label).map(|(start, _)| start).collect();
        let pointed_at: Vec<_> = relocations
            .lines()
            .filter_map(taken_address)
            .filter(|it| starts.contains(it))
            .collect();

        let mut functions = BTreeMap::new();
        let mut set_r4 = ("", "");
        for line in code.lines() {
            if let Some((start, name)) = label(line) {
                functions.insert(start, Function { name: name.into(), ..Function::default() });
            }
            let fields: Vec<_> = line.split('\t').map(str::trim).collect();
            let [_, encoding, mnemonic, operands, ..] = fields[..] else { continue };
            let mut last = functions.last_entry().context("code outside any function")?;
            let (start, function) = (*last.key(), last.get_mut());
            if operands.starts_with("r4,") {
                set_r4 = (mnemonic, operands);
            }
            match growth(mnemonic, operands).or_else(|| realignment(set_r4, (mnemonic, operands))) {
                Some(bytes) => function.frame += bytes,
                None => function.unbounded = Some(format!("{mnemonic} {operands}")),
            }
            if is_indirect(mnemonic, operands) {
                function.callees.extend(&pointed_at);
            } else if let Some(target) = branch_target(mnemonic, operands)
                && let Some(&callee) = starts.range(..=target).next_back()
                && encoding != PADDING
                && (callee != start || mnemonic == "bl")
            {
                function.callees.insert(callee);
            }
        }
        Ok(Self(functions))
    }

    /// The calls from `root` that take the most stack. Recursion is an error.
    pub fn deepest(&self, root: &str) -> Result<Chain> {
        self.descend(self.find(root)?, &mut Vec::new(), &mut BTreeMap::new())
    }

    /// The fewest calls that lead from `root` to `goal`, if any do.
    pub fn route(&self, root: &str, goal: &str) -> Result<Option<Chain>> {
        let mut routes = VecDeque::from([vec![self.find(root)?]]);
        let mut seen = BTreeSet::new();
        while let Some(route) = routes.pop_front() {
            let last = &self.0[&route[route.len() - 1]];
            if last.name == goal {
                return Ok(Some(self.chain(&route)));
            }
            let unseen = last.callees.iter().filter(|&&callee| seen.insert(callee));
            routes.extend(unseen.map(|&callee| [&route[..], &[callee]].concat()));
        }
        Ok(None)
    }

    fn find(&self, name: &str) -> Result<Address> {
        let found = self.0.iter().find(|(_, function)| function.name == name);
        found.map(|(&start, _)| start).with_context(|| format!("there is no function {name}"))
    }

    fn chain(&self, starts: &[Address]) -> Chain {
        Chain(
            starts.iter().map(|start| &self.0[start]).map(|f| (f.name.clone(), f.frame)).collect(),
        )
    }

    fn descend(
        &self,
        start: Address,
        callers: &mut Vec<Address>,
        known: &mut BTreeMap<Address, Chain>,
    ) -> Result<Chain> {
        if let Some(chain) = known.get(&start) {
            return Ok(chain.clone());
        }
        let function = &self.0[&start];
        ensure!(
            !callers.contains(&start),
            "recursion into {}:\n{}",
            function.name,
            self.chain(callers)
        );
        if let Some(instruction) = &function.unbounded {
            bail!("`{instruction}` in {} moves the stack by an unknown amount", function.name);
        }
        callers.push(start);
        let below: Result<Vec<_>> =
            function.callees.iter().map(|&callee| self.descend(callee, callers, known)).collect();
        callers.pop();
        let mut chain = self.chain(&[start]);
        chain.0.extend(below?.into_iter().max_by_key(Chain::stack).unwrap_or_default().0);
        known.insert(start, chain.clone());
        Ok(chain)
    }
}

fn hex(digits: &str) -> Option<Address> {
    Address::from_str_radix(digits, 16).ok()
}

/// Reads `0002037c <name>:`.
fn label(line: &str) -> Option<(Address, &str)> {
    let (start, name) = line.strip_suffix(">:")?.split_once(" <")?;
    Some((hex(start)?, name))
}

/// The symbol of a relocation that makes a pointer, less the bit that marks Thumb code.
fn taken_address(line: &str) -> Option<Address> {
    let [_, _, kind, symbol, ..] = line.split_whitespace().collect::<Vec<_>>()[..] else {
        return None;
    };
    hex(symbol).filter(|_| kind.contains("_ABS")).map(|symbol| symbol & !1)
}

/// Reads `bl 204ac <name+0x10>`, or any other branch to a fixed place.
fn branch_target(mnemonic: &str, operands: &str) -> Option<Address> {
    let (before, _) = operands.split_once(" <").filter(|_| mnemonic.starts_with(['b', 'c']))?;
    hex(before.rsplit(' ').next()?)
}

fn is_indirect(mnemonic: &str, operands: &str) -> bool {
    let returns = operands == "lr" || operands.contains("[sp]");
    mnemonic.starts_with("blx")
        || ((mnemonic.starts_with("bx") || operands.starts_with("pc,")) && !returns)
}

/// The bytes that an instruction takes from the stack, if that is known.
fn growth(mnemonic: &str, operands: &str) -> Option<usize> {
    let is = |names: &[&str]| names.iter().any(|name| mnemonic.starts_with(name));
    let immediate = || operands.rsplit_once('#')?.1.trim_matches(['-', ']', '!']).parse().ok();
    if is(&["push", "vpush"]) || (is(&["stmdb"]) && operands.starts_with("sp!")) {
        let (_, registers) = operands.trim_end_matches('}').split_once('{')?;
        registers.split(", ").map(register_bytes).sum()
    } else if operands.contains("[sp, #-") && operands.ends_with('!') {
        immediate()
    } else if !operands.starts_with("sp,") || is(&["ldm", "stm"]) {
        Some(0)
    } else if is(&["add"]) {
        immediate().map(|_| 0)
    } else if is(&["sub"]) && !operands.contains('r') {
        immediate()
    } else {
        None
    }
}

/// A frame that is aligned beyond 8 bytes is entered and left through `r4`.
fn realignment(set_r4: (&str, &str), instruction: (&str, &str)) -> Option<usize> {
    match (set_r4, instruction) {
        (("bfc", bits), ("mov", "sp, r4")) => {
            Some(1 << bits.strip_prefix("r4, #0, #")?.parse::<u8>().ok()?)
        }
        (("sub.w" | "subs", from), ("mov", "sp, r4")) if from.starts_with("r4, r7, #") => Some(0),
        _ => None,
    }
}

/// The size of `r4`, `d8` or `d8-d11`.
fn register_bytes(registers: &str) -> Option<usize> {
    let each = if registers.starts_with('d') { 8 } else { 4 };
    let Some((first, last)) = registers.split_once('-') else { return Some(each) };
    let [first, last] = [first, last].map(|name| name[1..].parse::<usize>().ok());
    Some(each * (last? - first? + 1))
}

#[cfg(test)]
mod tests {
    use super::*;

    const RELOCATIONS: &str = "0 0 R_ARM_THM_CALL 00000021 leaf\n0 0 R_ARM_ABS32 00000031 callback";

    fn deepest(root_code: &str) -> Result<usize> {
        let others = "20 <leaf>:\n20:\t0\tsub\tsp, #100\n30 <callback>:\n30:\t0\tsub\tsp, #200";
        let root: String = root_code.lines().map(|line| format!("10:\t0\t{line}\n")).collect();
        let graph = CallGraph::parse(&format!("10 <root>:\n{root}{others}"), RELOCATIONS)?;
        Ok(graph.deepest("root")?.stack())
    }

    #[test]
    fn every_way_to_take_stack_is_counted() {
        for (code, bytes) in [
            ("push\t{r4, r7, lr}\npop\t{r4, r7, pc}", 12),
            ("stmdb\tsp!, {r8, fp}\nvpush\t{d8-d9}", 24),
            ("str.w\tfp, [sp, #-4]!\nsub.w\tsp, sp, #512\t@ 0x200\nadd\tsp, #8\nbx\tlr", 516),
            ("sub\tsp, #8\nbl\t20 <leaf>\nb.n\t10 <root>", 108),
            ("bfc\tr4, #0, #4\nmov\tsp, r4\nsub.w\tr4, r7, #28\nmov\tsp, r4", 16),
            ("bne.w\t20 <leaf>", 100),
            ("bl\t20 <leaf>\nblx\tr4", 200),
        ] {
            assert_eq!(deepest(code).unwrap(), bytes, "{code}");
        }
    }

    #[test]
    fn a_stack_without_a_bound_is_an_error() {
        for code in ["bl\t10 <root>", "sub.w\tsp, sp, r0", "mov\tsp, r4"] {
            assert!(deepest(code).is_err(), "{code}");
        }
    }
}
