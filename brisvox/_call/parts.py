"""Builds the synchronous parts of one call. Each is given only parts built before it, so none can call back."""

from functools import partial

import attrs
import trio

from brisvox._alarm import Alarm
from brisvox._call.audio_in.caller_turns import CallerTurns
from brisvox._call.audio_in.gaps import GapFiller
from brisvox._call.audio_in.ignored_speech import IgnoredSpeechDetector
from brisvox._call.audio_in.levels import LevelTracker
from brisvox._call.audio_in.replay import ReplayBuffer
from brisvox._call.audio_in.uplink import PRE_ROLL, Uplink
from brisvox._call.audio_out.agent_speech import AgentSpeech
from brisvox._call.audio_out.playout import Playout
from brisvox._call.audio_out.pump import Pump
from brisvox._call.conversation.activity import Activity
from brisvox._call.conversation.confirmations import Confirmations
from brisvox._call.conversation.conversation import Conversation
from brisvox._call.conversation.delegations import Delegations
from brisvox._call.conversation.false_interruptions import FalseInterruptions
from brisvox._call.conversation.fillers import Fillers
from brisvox._call.conversation.full_duplex import FullDuplex
from brisvox._call.conversation.guard import Guard
from brisvox._call.conversation.hearing_check import HearingCheck
from brisvox._call.conversation.holds import Holds
from brisvox._call.conversation.key_input import KeyInput
from brisvox._call.conversation.keypad import DigitGroups
from brisvox._call.conversation.pickup import Pickup, first_state
from brisvox._call.conversation.presence import Presence
from brisvox._call.conversation.prompts import PromptQueue
from brisvox._call.conversation.responder import Responder
from brisvox._call.conversation.responses import ResponseTracker
from brisvox._call.conversation.silence import SilenceWatch
from brisvox._call.conversation.state import ConversationState
from brisvox._call.conversation.steering import Steering
from brisvox._call.conversation.texts import TextQueue
from brisvox._call.conversation.tool_bridge import ToolBridge
from brisvox._call.conversation.turn_policy import LocalListening, ProviderVad, TurnPolicy
from brisvox._call.conversation.turn_taking import TurnTaking
from brisvox._call.conversation.waiting import WaitingSound
from brisvox._call.inputs import InputQueue, PauseDetected, SilenceDetected, SpeechDetected
from brisvox._call.recording import Recorder
from brisvox._call.report_file import ReportFile
from brisvox._call.requests import Check, Prompt
from brisvox._call.session.attempt import Attempt
from brisvox._call.session.downlink import DownlinkBatching
from brisvox._call.session.manager import SessionManager
from brisvox._call.session.recovery import Recovery
from brisvox._call.setup import CallPlan, session_config
from brisvox._call.shared.current_agent import CurrentAgent
from brisvox._call.shared.current_session import CurrentSession
from brisvox._call.shared.event_log import EventLog
from brisvox._call.shared.history import History
from brisvox._call.shared.reporter import Reporter
from brisvox._types.agent import Silence
from brisvox._types.listening import ListeningSetup, TurnDetector
from brisvox._types.provider import ProviderCapabilities
from brisvox._types.transfer import Transfer
from brisvox._types.transport import Transport
from brisvox.tools._runner import ToolRunner


@attrs.frozen(kw_only=True)
class Parts:
    """Those that the engine and the application's ``Call`` use."""

    plan: CallPlan
    conversation: Conversation
    pickup: Pickup
    queue: InputQueue
    watchdog: Alarm
    """Rung whenever the conversation's rules may have something to do."""
    to_connect: list[Attempt]
    to_dial: list[Transfer]
    to_voice: list[Prompt]
    to_check: list[Check]
    state: ConversationState
    activity: Activity
    agent: CurrentAgent
    sessions: SessionManager
    prompts: PromptQueue
    holds: Holds
    keys: KeyInput
    uplink: Uplink
    downlink: DownlinkBatching | None
    gaps: GapFiller
    speech: AgentSpeech
    runner: ToolRunner
    detector: TurnDetector | None
    recorder: Recorder | None
    report_file: ReportFile | None
    history: History
    events: EventLog
    reporter: Reporter


@attrs.frozen
class _DetectorListener:
    """Implements ``TurnListener``."""

    _queue: InputQueue
    _activity: Activity
    _reporter: Reporter

    @property
    def agent_busy(self) -> bool:
        return self._activity.agent_busy

    def speech_started(self, ago: float) -> None:
        self._queue.post(SpeechDetected(ago))

    def speech_paused(self, paused: bool) -> None:
        self._queue.post(PauseDetected(paused))

    def speech_stopped(self, ago: float) -> None:
        self._queue.post(SilenceDetected(ago))

    def count(self, counter: str, amount: int = 1) -> None:
        self._reporter.count(counter, amount)


def build_parts(transport: Transport, plan: CallPlan, listening: ListeningSetup | None) -> Parts:
    providers = plan.providers
    options = plan.options
    agent = CurrentAgent(plan.agent, plan.state, providers)
    capabilities = transport.capabilities
    watchdog = Alarm()
    queue = InputQueue(watchdog.ring)
    to_connect: list[Attempt] = []
    to_dial: list[Transfer] = []
    to_voice: list[Prompt] = []
    to_check: list[Check] = []

    events = EventLog()
    reporter = Reporter(transport, options, events, watchdog.ring)
    session = CurrentSession(providers[0].capabilities, session_config(agent.agent, providers[0], capabilities))
    history = History(plan.history, options.history_size, agent, session, reporter)
    sessions = SessionManager(
        recovery=Recovery(providers, options),
        transport=capabilities,
        agent=agent,
        session=session,
        history=history,
        reporter=reporter,
        options=options,
        post=queue.post,
        connect=to_connect.append,
    )

    echo = listening.echo_filter(capabilities.input_format, capabilities.output_format) if listening else None
    levels = LevelTracker(trio.current_time(), watchdog.ring)
    replay = ReplayBuffer(capabilities.input_format, options.max_held_audio, PRE_ROLL)
    uplink = Uplink(capabilities.input_format, levels, replay, echo, reporter, options, watchdog.ring_by)
    caller_turns = CallerTurns(replay, history, reporter)
    ignored_speech = IgnoredSpeechDetector(levels)

    playout = Playout()
    recorder = None if plan.record is None else Recorder(plan.record, capabilities, playout)
    pump = Pump(transport, playout, [tap for tap in (echo, recorder) if tap is not None])
    speech = AgentSpeech(pump, agent, session, history, reporter, options.max_buffered_audio)

    report_file = None if plan.report is None else ReportFile(plan.report, reporter)
    runner = ToolRunner(
        post=queue.post,
        count=reporter.count,
        problem=reporter.problem,
        limits=options.tools,
        call_id=transport.call_id,
        caller=transport.caller,
        journal=report_file,
        shared=plan.shared,
    )
    tools = ToolBridge(runner=runner, agent=agent, session=session, history=history, reporter=reporter)

    state = ConversationState(first_state(transport))
    responses = ResponseTracker()
    texts = TextQueue(history=history, reporter=reporter)
    prompts = PromptQueue(speech, to_voice.append)
    holds = Holds()
    digits = DigitGroups()
    presence = Presence()
    activity = Activity(
        state=state,
        agent=agent,
        speech=speech,
        responses=responses,
        runner=runner,
        texts=texts,
        prompts=prompts,
        holds=holds,
        presence=presence,
        ignored_speech=ignored_speech,
        session=session,
    )
    responder = Responder(
        state=state,
        activity=activity,
        responses=responses,
        speech=speech,
        caller_turns=caller_turns,
        runner=runner,
        tools=tools,
        texts=texts,
        sessions=sessions,
        session=session,
        reporter=reporter,
        options=options,
    )

    detector = None
    if listening is not None and not all(provider.capabilities.server_vad for provider in providers):
        detector = listening.detector(capabilities.input_format, _DetectorListener(queue, activity, reporter))
        if not session.capabilities.server_vad:
            uplink.send_turns(detector)

    def policy_for(provider: ProviderCapabilities) -> TurnPolicy:
        if provider.full_duplex:
            confirmations = Confirmations(state=state, responses=responses, speech=speech, levels=levels, runner=runner)
            return FullDuplex(
                state=state,
                activity=activity,
                responder=responder,
                responses=responses,
                caller_turns=caller_turns,
                uplink=uplink,
                prompts=prompts,
                speech=speech,
                ignored_speech=ignored_speech,
                reporter=reporter,
                confirmations=confirmations,
                delegations=Delegations(
                    state=state,
                    responder=responder,
                    responses=responses,
                    speech=speech,
                    runner=runner,
                    tools=tools,
                    confirmations=confirmations,
                ),
            )
        if provider.server_vad:
            return ProviderVad(
                state=state,
                responder=responder,
                responses=responses,
                caller_turns=caller_turns,
                uplink=uplink,
                prompts=prompts,
                runner=runner,
            )
        assert detector is not None
        return LocalListening(
            detector=detector,
            state=state,
            responder=responder,
            responses=responses,
            caller_turns=caller_turns,
            uplink=uplink,
            prompts=prompts,
            runner=runner,
            post=queue.post,
        )

    false_interruptions = FalseInterruptions(
        presence=presence,
        levels=levels,
        state=state,
        responder=responder,
        responses=responses,
        speech=speech,
        caller_turns=caller_turns,
        agent=agent,
        reporter=reporter,
    )
    turns = TurnTaking(
        responses=responses,
        false_interruptions=false_interruptions,
        presence=presence,
        policy_for=policy_for,
        state=state,
        activity=activity,
        responder=responder,
        prompts=prompts,
        texts=texts,
        speech=speech,
        caller_turns=caller_turns,
        uplink=uplink,
        levels=levels,
        ignored_speech=ignored_speech,
        session=session,
        reporter=reporter,
        post=queue.post,
    )
    steering = Steering(
        state=state,
        activity=activity,
        prompts=prompts,
        responses=responses,
        texts=texts,
        speech=speech,
        agent=agent,
        sessions=sessions,
        reporter=reporter,
        options=options,
        started_at=trio.current_time(),
        start_at=trio.current_time() + plan.head_start,
        post=queue.post,
        dial=to_dial.append,
        transport=capabilities,
    )
    pickup = Pickup(
        format=capabilities.input_format,
        carrier_judges=capabilities.finds_machines,
        state=state,
        activity=activity,
        responder=responder,
        responses=responses,
        runner=runner,
        prompts=prompts,
        texts=texts,
        speech=speech,
        uplink=uplink,
        agent=agent,
        session=session,
        reporter=reporter,
        post=queue.post,
        started_at=trio.current_time(),
    )
    silence = SilenceWatch(
        default=Silence(after=options.max_wordless, prompts=0),
        state=state,
        activity=activity,
        presence=presence,
        prompts=prompts,
        texts=texts,
        digits=digits,
        holds=holds,
        runner=runner,
        ignored_speech=ignored_speech,
        agent=agent,
        reporter=reporter,
        post=queue.post,
    )
    waiting = WaitingSound(
        state=state,
        activity=activity,
        speech=speech,
        levels=levels,
        ignored_speech=ignored_speech,
        digits=digits,
        holds=holds,
        responses=responses,
        runner=runner,
        agent=agent,
        session=session,
        reporter=reporter,
        format=capabilities.output_format,
    )
    hearing = HearingCheck(
        activity=activity,
        turns=turns,
        responder=responder,
        responses=responses,
        ignored_speech=ignored_speech,
        levels=levels,
        sessions=sessions,
        session=session,
        reporter=reporter,
    )
    keys = KeyInput(
        state=state,
        activity=activity,
        digits=digits,
        presence=presence,
        prompts=prompts,
        responses=responses,
        runner=runner,
        agent=agent,
        events=events,
        reporter=reporter,
        post=queue.post,
    )
    guard = Guard(
        state=state,
        responder=responder,
        responses=responses,
        speech=speech,
        caller_turns=caller_turns,
        prompts=prompts,
        agent=agent,
        reporter=reporter,
        start_check=to_check.append,
    )
    conversation = Conversation(
        guard=guard,
        fillers=Fillers(agent=agent, runner=runner, prompts=prompts, speech=speech, holds=holds, digits=digits),
        holds=holds,
        queue=queue,
        state=state,
        activity=activity,
        turns=turns,
        responder=responder,
        steering=steering,
        pickup=pickup,
        silence=silence,
        waiting=waiting,
        hearing=hearing,
        false_interruptions=false_interruptions,
        caller_turns=caller_turns,
        keys=keys,
        format=capabilities.output_format,
        sessions=sessions,
        prompts=prompts,
        texts=texts,
        tools=tools,
        runner=runner,
        speech=speech,
        levels=levels,
        agent=agent,
        reporter=reporter,
    )
    activity.refresh(trio.current_time())
    return Parts(
        plan=plan,
        conversation=conversation,
        pickup=pickup,
        queue=queue,
        watchdog=watchdog,
        to_connect=to_connect,
        to_dial=to_dial,
        to_voice=to_voice,
        to_check=to_check,
        holds=holds,
        state=state,
        activity=activity,
        agent=agent,
        sessions=sessions,
        prompts=prompts,
        keys=keys,
        uplink=uplink,
        downlink=DownlinkBatching(session, pump, levels) if options.batch_audio else None,
        gaps=GapFiller(capabilities.input_format, levels, partial(uplink.audio, filler=True)),
        speech=speech,
        runner=runner,
        detector=detector,
        recorder=recorder,
        report_file=report_file,
        history=history,
        events=events,
        reporter=reporter,
    )
