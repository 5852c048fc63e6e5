"""What the person running the controller chose. It is logged at each start, and replay reads it back."""

from datetime import timedelta

from msgspec import Struct

# Raise this with any change that makes the same log give other decisions.
RULES_VERSION = 1


class Settings(Struct, frozen=True):
    operator_namespace: str = "celld-system"
    network_policy_enforced: bool = False
    member_replacement_delay_seconds: float = 600.0
    csi_drivers: tuple[str, ...] = ("ebs.csi.aws.com",)
    local_test: bool = False
    local_rwop: bool = False
    unsafe_time_scale: float = 1.0
    hold_futile_replacements: bool = False
    dry_run: bool = False

    @property
    def replacement_delay(self) -> timedelta:
        return self._scaled(self.member_replacement_delay_seconds)

    @property
    def survivor_window(self) -> timedelta:
        """How long every other member must have been ready."""
        return self._scaled(300)

    @property
    def force_delete_margin(self) -> timedelta:
        return self._scaled(120)

    @property
    def new_disk_age(self) -> timedelta:
        """A claim at most this much older than its Pod was made for that Pod."""
        return max(self._scaled(60), timedelta(seconds=5))

    def _scaled(self, seconds: float) -> timedelta:
        return timedelta(seconds=seconds / self.unsafe_time_scale)
