//! What the core takes of a microcontroller.

use anyhow::{Context, Result};
use muslin_emulator::{Budgets, CORTEX_M4, Comparison, Linked, TARGETS};

#[test]
fn the_core_keeps_to_its_budgets_and_links_no_panic() -> Result<()> {
    let budgets = Budgets::measure()?;
    let bare = &budgets.0[0];
    assert!(bare.flash <= Budgets::FLASH, "too much flash\n{budgets}");
    // The ciphers of `keyed` do not fit these budgets, and bring their libraries' bounds checks.
    for footprint in budgets.0.iter().filter(|it| !it.features.contains("keyed")) {
        let (features, deepest) = (footprint.features, &footprint.deepest);
        assert!(footprint.ram <= Budgets::RAM, "too much RAM with [{features}]\n{budgets}");
        assert!(deepest.stack() <= Budgets::STACK, "too much stack with [{features}]\n{deepest}");
        if let Some(calls) = &footprint.panic {
            panic!("it can panic with [{features}]\n{calls}");
        }
    }
    Ok(())
}

#[test]
fn a_panic_or_a_recursion_added_to_a_poll_is_noticed() -> Result<()> {
    let calls = Linked::core("canary", CORTEX_M4)?.call_graph()?;
    let route = calls.route(Budgets::POLL, Budgets::PANIC)?.context("the panic was missed")?;
    assert!(route.to_string().contains("budget::canary"), "{route}");
    let recursion = calls.deepest(Budgets::POLL).unwrap_err().to_string();
    assert!(recursion.contains("recursion into budget::canary"), "{recursion}");
    Ok(())
}

/// The 32-bit targets have no 64-bit atomics, so code that used one would not build for them.
#[test]
fn the_core_links_for_every_bare_metal_target() -> Result<()> {
    for target in TARGETS {
        let (flash, _) = Linked::core(Budgets::ALL_FEATURES, target)?.flash_and_ram()?;
        assert!(flash > Budgets::FLASH / 2, "{flash} bytes for {target} cannot be the whole core");
    }
    Ok(())
}

#[test]
fn both_servers_of_the_comparison_answer_rightly_and_count_the_same_each_time() -> Result<()> {
    assert_eq!(Comparison::measure()?.0, Comparison::measure()?.0);
    Ok(())
}
