"""What a check reports."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Finding:
    """An alarm says that the log is wrong. A note says what it cannot answer, or what is too slight for an alarm."""

    check: str
    level: str  # "alarm" or "note"
    message: str
    advice: str

    @property
    def reason(self) -> str:
        return f"{self.message} {self.advice}"
