"""The types that providers share with the engine.

They are gathered here because ``__init__.pyi`` can name only modules inside this package.
"""

from brisvox._types.commands import (
    AddHistory as AddHistory,
    AnswerTools as AnswerTools,
    CancelResponse as CancelResponse,
    Command as Command,
    CommitTurn as CommitTurn,
    PauseTurn as PauseTurn,
    Reconfigure as Reconfigure,
    RequestResponse as RequestResponse,
    ResumeTurn as ResumeTurn,
    StartTurn as StartTurn,
    Truncate as Truncate,
)
from brisvox._types.provider import (
    Provider as Provider,
    ProviderCapabilities as ProviderCapabilities,
    Session as Session,
    SessionConfig as SessionConfig,
    SessionListener as SessionListener,
)
from brisvox._types.signals import (
    AgentAudio as AgentAudio,
    AgentAudioDone as AgentAudioDone,
    AgentText as AgentText,
    AgentTextTimed as AgentTextTimed,
    CallerText as CallerText,
    CallerTextInDoubt as CallerTextInDoubt,
    DelegationCalled as DelegationCalled,
    DelegationDone as DelegationDone,
    DelegationSpoken as DelegationSpoken,
    DelegationStarted as DelegationStarted,
    ProviderWarning as ProviderWarning,
    RequestRefused as RequestRefused,
    ResponseDone as ResponseDone,
    ResponseStarted as ResponseStarted,
    ResponseStatus as ResponseStatus,
    ResumptionOffered as ResumptionOffered,
    SessionEnding as SessionEnding,
    Signal as Signal,
    SpeechStarted as SpeechStarted,
    SpeechStopped as SpeechStopped,
    ToolCalled as ToolCalled,
    ToolCallsWithdrawn as ToolCallsWithdrawn,
    TurnCommitted as TurnCommitted,
    UsageReported as UsageReported,
    WaitingFor as WaitingFor,
)
