"""Alarms, each step of their life, and who was told of it."""

from datetime import timedelta
from typing import ClassVar, Literal, get_args

from pydantic import AwareDatetime, Field

from damtwin.events.catalog.base import DAM, Event, Value
from damtwin.events.catalog.sensors import Duration

_OnBehaviour = Literal[
    "limit", "raw", "rate", "reservoir", "past", "outlier", "step", "drift", "stiffness"
]
_OnInstruments = Literal["frozen", "range", "stale", "logger", "source"]
_OnTheSystem = Literal["job", "delivery", "settings"]
Rule = Literal[_OnBehaviour, _OnInstruments, _OnTheSystem]
Severity = Literal["notice", "warning", "critical"]
SEVERITIES: tuple[Severity, ...] = ("notice", "warning", "critical")
Outcome = Literal["sent", "failed", "abandoned"]
Concern = Literal["behaviour", "instrument", "system"]
_CONCERNS: dict[str, Concern] = {
    **dict.fromkeys(get_args(_OnInstruments), "instrument"),
    **dict.fromkeys(get_args(_OnTheSystem), "system"),
}


class Policy(Value):
    """The `[alarms]` table: what holds for all of a dam's alarms."""

    escalate_after: Duration = timedelta(minutes=15)
    persistence: int = Field(3, ge=1, le=100)
    """How many of twice as many readings in a row must be flagged for an alarm."""
    critical_loss: float = Field(0.2, gt=0, le=1)
    """The share of its stiffness whose loss is critical for a section."""


class PolicyDescribed(Event):
    """The `[alarms]` table changed."""

    kind = "alarms.described"
    policy: Policy
    reason: str = ""


class Exceedance(Value):
    """How often a sensor was beyond its limits over a past period, and its worst reading."""

    count: int
    first: AwareDatetime
    last: AwareDatetime
    rule: Rule
    level: str
    value: float
    limit: float
    time: AwareDatetime


class Finding(Value):
    """What a rule found. `position` is that of the reading, if a reading is behind it."""

    level: str
    severity: Severity = "warning"
    time: AwareDatetime
    message: str
    response: str = ""
    value: float | None = None
    limit: float | None = None
    unit: str | None = None
    position: int | None = None
    sensors: tuple[str, ...] = ()
    past: dict[str, Exceedance] = {}


class Coming(Value):
    """A change that waits for its delay. Without a finding, it is the return to normal."""

    finding: Finding | None
    due: AwareDatetime


class Shelf(Value):
    """Who set an alarm aside, until when, and how severe it was then."""

    owner: str
    until: AwareDatetime
    reason: str
    severity: Severity


class Subject(Value):
    """What an alarm is about: a rule, and the sensor, logger, zone, job or contact `name`."""

    rule: Rule
    name: str
    sensor: str | None = None
    section: str = DAM
    elevation: float | None = None

    @property
    def key(self) -> str:
        """A subject has one open alarm at most."""
        return f"{self.rule}:{self.name}"

    @property
    def concern(self) -> Concern:
        """Whether it is the dam that needs attention, an instrument or the twin itself."""
        return _CONCERNS.get(self.rule, "behaviour")


class Alarm(Value):
    """An alarm as it stands. Its id is the position of its first step.

    `rung` is since when it has waited for an acknowledgement; None during its first on-delay.
    """

    id: int
    subject: Subject
    finding: Finding
    active: bool = False
    rung: AwareDatetime | None = None
    acknowledged_by: str | None = None
    escalated: bool = False
    shelf: Shelf | None = None
    coming: Coming | None = None

    @property
    def is_open(self) -> bool:
        """Whether anything about it is still to happen."""
        awaited = self.rung and not self.acknowledged_by
        return bool(self.active or self.coming or self.shelf or awaited)

    @property
    def state(self) -> str:
        """Its state in the words of a control room."""
        if not self.is_open:
            return "closed"
        if not self.rung:
            return "pending"
        if self.shelf:
            return "shelved"
        if not self.active:
            return "cleared"
        if self.acknowledged_by:
            return "acknowledged"
        return "escalated" if self.escalated else "unacknowledged"


class AlarmStep(Event):
    """A step that fell due at `time`, with the alarm as it left it. People are `told` of some."""

    told: ClassVar[bool] = False
    alarm: Alarm
    time: AwareDatetime
    reason: str = ""


class AlarmDelayed(AlarmStep):
    """A delay began, or ended with nothing to show for it."""

    kind = "alarm.delayed"


class AlarmRaised(AlarmStep):
    """It rang."""

    kind = "alarm.raised"
    told = True


class AlarmWorsened(AlarmStep):
    """It rang again, at a worse level."""

    kind = "alarm.worsened"
    told = True


class AlarmRevised(AlarmStep):
    """It stays, at a lesser level or with other numbers."""

    kind = "alarm.revised"


class AlarmCleared(AlarmStep):
    """Its cause is gone."""

    kind = "alarm.cleared"
    told = True


class AlarmAcknowledged(AlarmStep):
    """Someone took responsibility for it."""

    kind = "alarm.acknowledged"


class AlarmShelved(AlarmStep):
    """Someone set it aside for a time."""

    kind = "alarm.shelved"


class AlarmUnshelved(AlarmStep):
    """Its time on the shelf ended. It rings again if its cause is still there."""

    kind = "alarm.unshelved"
    told = True


class AlarmEscalated(AlarmStep):
    """Nobody acknowledged it in time."""

    kind = "alarm.escalated"
    told = True


class AlarmWithdrawn(AlarmStep):
    """Its sensor went out of service or was retired, which closes it."""

    kind = "alarm.withdrawn"


STEPS: tuple[type[AlarmStep], ...] = tuple(AlarmStep.__subclasses__())


class Span(Value):
    """The period of a sensor's readings that is to be judged, in microseconds UTC."""

    start: int
    end: int


class Backlog(Value):
    """The readings after position `after` that may ring, and each rule's newest flags."""

    after: int
    spans: dict[str, Span] = {}
    flagged: dict[Rule, dict[str, int]] = {}


class ImportDeferred(Event):
    """A part of an import may ring. It is judged once the rest is there."""

    kind = "alarms.deferred"
    source: str
    backlog: Backlog


class ImportJudged(Event):
    """What was deferred of an import has been judged."""

    kind = "alarms.judged"
    source: str


class Notice(Value):
    """What a contact is to be told: by alarm, the position of its latest step."""

    contact: str
    steps: dict[int, int]
    due: AwareDatetime
    failures: int = 0


class NoticesQueued(Event):
    """The steps up to position `until` were routed."""

    kind = "notices.queued"
    until: int
    notices: tuple[Notice, ...]


class NoticeAttempted(Event):
    """A notice was sent, or was not. One that `failed` is tried again when it is due."""

    kind = "notice.attempted"
    notice: Notice
    outcome: Outcome
    message: str = ""


class Board(Value):
    """All that is open as of `position`, with the number of events since it was last listed."""

    position: int = 0
    unlisted: int = 0
    open: dict[str, Alarm] = {}
    deferred: dict[str, Backlog] = {}
    routed: int = 0
    outbox: dict[str, Notice] = {}


class BoardListed(Event):
    """A roll call, from which the alarms of a later moment are read without all earlier ones."""

    kind = "alarms.listed"
    board: Board
