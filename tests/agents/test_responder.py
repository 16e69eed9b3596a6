import asyncio

import pytest

from agentbench.agents.external.endpoint import ChatRequest
from agentbench.agents.external.responder import ChatResponder
from agentbench.records import Call, Message, Reply, TokenIds, Tool, Usage

ASKED, HEARD = Message(role="user", content="How many?"), Message(role="user", content="Go on.")
SAID = Message(role="assistant", content="Let me see.", thinking="Hm.")
STOCK = (Tool(name="stock"),)


def converse(*turns):
    """Each turn is a request and the policy's reply. Gives the replies, and the histories that each policy read."""
    policies, replies = [], iter(reply for _, reply in turns)

    class Policy:
        def __init__(self):
            policies.append(read := [])
            self.read = read

        async def reply(self, history, tools):
            self.read.append(history)
            return next(replies)

    conversation, given = ChatResponder(Policy), []
    for chat, _ in turns:
        given.append(asyncio.run(conversation.reply(chat)))
        conversation.note_sent(given[-1].message, given[-1].message)
    return given, policies


def test_a_history_that_grows_keeps_its_policy_and_the_models_own_words():
    def calling(arguments, **more):
        return Message(role="assistant", calls=(Call(id="a", name="stock", arguments=arguments),), **more)

    own, result = calling('{"sku": "A1"}', thinking="Hm."), Message(role="tool", call_id="a", content="17")
    _, policies = converse(
        (ChatRequest((ASKED,), STOCK), Reply(message=own)),
        (ChatRequest((ASKED, calling('{"sku":"A1"}'), result), STOCK), Reply(message=SAID)),
    )
    assert policies == [[(ASKED,), (ASKED, own, result)]]


def test_a_reply_keeps_its_providers_fields_in_a_history_that_the_agent_shortened():
    signed, summary = SAID.model_copy(update={"attached": '{"seal":"s"}'}), Message(role="user", content="A summary.")
    _, policies = converse(
        (ChatRequest((ASKED,)), Reply(message=signed)),
        (ChatRequest((summary, Message(role="assistant", content=SAID.content), HEARD)), Reply(message=SAID)),
    )
    assert policies[1] == [(summary, signed, HEARD)]


@pytest.mark.parametrize(
    "second",
    [
        ChatRequest((ASKED, Message(role="assistant", content="Let me see.\nCalling tools: …"), HEARD)),
        ChatRequest((Message(role="user", content="A summary."), SAID, HEARD)),
        ChatRequest((ASKED,)),
        ChatRequest((ASKED, SAID, HEARD), STOCK),
    ],
    ids=["reply amended", "history summarised", "asked again", "other tools"],
)
def test_any_other_request_is_read_whole_by_a_new_policy(second):
    _, policies = converse((ChatRequest((ASKED,)), Reply(message=SAID)), (second, Reply(message=SAID)))
    assert policies == [[(ASKED,)], [second.messages]]


def test_a_reply_ends_at_its_first_stop_sequence_and_the_rest_is_never_read_again():
    text = "<code>f()</code>\nObservation: 5\nThought: so"
    kept = Message(role="assistant", content="<code>f()")
    long = Reply(message=Message(role="assistant", content=text), truncated=True, usage=Usage(generated=99))
    (reply, _), policies = converse(
        (ChatRequest((ASKED,), stop=("Observation:", "</code>")), long),
        (ChatRequest((ASKED, kept, HEARD)), Reply(message=SAID)),
    )
    assert reply == Reply(message=kept, raw=text, usage=Usage(generated=99))
    assert len(policies) == 2


def test_where_no_tools_are_offered_what_looks_like_a_call_stays_text():
    parsed = Reply(message=Message(role="assistant", calls=(Call(name="f"),)), raw="<think>a</think>\n[f(x=1)]")
    (reply,), _ = converse((ChatRequest((ASKED,)), parsed))
    assert reply.message == Message(role="assistant", content="[f(x=1)]")


def test_after_a_rewrite_only_tokens_that_were_read_before_count_as_cached():
    def local(read, cached):
        usage = Usage(new=len(read) - cached, cached=cached, generated=1)
        return Reply(message=SAID, usage=usage, ids=TokenIds(read=read, sampled=(9,), restarts=True))

    replies, _ = converse(
        (ChatRequest((ASKED,)), local((1, 2, 3), 2)), (ChatRequest((HEARD,)), local((1, 2, 3, 9, 5, 6, 7), 6))
    )
    assert [(reply.usage.new, reply.usage.cached) for reply in replies] == [(1, 2), (3, 4)]
