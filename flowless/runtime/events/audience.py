"""Whether anyone subscribes to the service's own topic. Events are published only while someone may."""

from __future__ import annotations

from time import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from flowless.runtime.host import Host

NOTICED_WITHIN = 10
"""The seconds after subscribing from which a subscriber gets every event."""
_TRUST_NOBODY = NOTICED_WITHIN - 1
"""For this long an empty list is trusted. The spare second is for SNS to list a new subscription."""
_TRUST_SOMEBODY = 60
"""Publishing for too long costs little, and SNS lets an account list subscriptions only so often."""
_TIMEOUT = 2.0


class Audience:
    def __init__(self, host: Host, topic: str) -> None:
        self._host = host
        self._topic = topic
        self._exists = True
        self._asked = 0.0
        self._has_warned = False

    def may_exist(self, deadline: float) -> bool:
        # The wall clock is the one that is sure to run on while the function is frozen.
        now = time()
        if not 0 <= now - self._asked < (_TRUST_SOMEBODY if self._exists else _TRUST_NOBODY):
            self._asked, self._exists = now, self._ask(min(now + _TIMEOUT, (now + deadline) / 2))
        return self._exists

    def _ask(self, deadline: float) -> bool:
        try:
            from flowless.runtime.aws.sns import has_subscriptions

            return has_subscriptions(self._host.aws, self._topic, deadline=deadline)
        except Exception as error:
            if not self._has_warned:
                self._has_warned = True
                text = f"process events are published, though nobody may be listening: {error}"
                self._host.logger.write("warn", text)
            return True
