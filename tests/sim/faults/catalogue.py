"""Every fault by name: each public generator of these modules, with hyphens for underscores."""

from inspect import isgeneratorfunction

from tests.sim.faults import commands, controller, extras, infrastructure, people


def faults_of(module):
    return {
        name.replace("_", "-"): fault
        for name, fault in vars(module).items()
        if isgeneratorfunction(fault) and not name.startswith("_")
    }


FAULTS = {
    name: fault
    for module in (controller, infrastructure, people, commands, extras)
    for name, fault in faults_of(module).items()
}
