"""Copies of one environment. Each public method answers one kind of request."""

from __future__ import annotations

import itertools
import json
import reprlib
import struct
from collections import Counter
from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from understudy_actions import Actions, arrays
from understudy_copies import SingleCopies
from understudy_making import Maker
from understudy_spaces import MASK, WAITING, Array, Refusal, observations
from understudy_vector import VectorCopies, is_vector

MAX_BATCH_NUMBERS = 1 << 27
DEFAULT_FPS = 30
LIVES = "lives"
# These are the variants of `Success` in layout.rs.
UNREPORTED, NO, NOW, EVER = range(4)
# In place of a seed, this says that no reset is planned.
UNPLANNED = 1 << 31

COUNT = struct.Struct("=I")
START = struct.Struct("=II")  # index, seed
OUTCOME = struct.Struct("=d???B")  # reward, terminated, truncated, waiting, success
PICTURE = struct.Struct("=ddd")  # height, width, seconds
BEGINNING = OUTCOME.pack(0.0, False, False, False, UNREPORTED)


class Batch:
    copies: SingleCopies | VectorCopies

    def __init__(self) -> None:
        self.mask: Array | None = None
        self.lives: Array | None = None

    def open(
        self,
        source: dict[str, Any],
        wrappers: list[dict[str, Any]],
        kwargs_json: str,
        count: int,
        rendering: str,
        wants_lives: bool,
    ) -> bytes:
        if count < 1:
            raise Refusal("a batch needs at least one copy")
        kwargs = json.loads(kwargs_json)
        if rendering != "none":
            kwargs["render_mode"] = rendering
        maker = Maker(source, kwargs, wrappers)
        first = maker.make(count)
        self.copies = copies = (
            VectorCopies(first, count, maker.time_limit)
            if is_vector(first)
            else SingleCopies(first)
        )
        if rendering != "none" and rendering not in first.metadata.get("render_modes", ()):
            raise Refusal(f'it cannot draw, as metadata["render_modes"] lacks "{rendering}"')
        notes: list[str] = []
        self.observations = observations(copies.observation_space, notes)
        self.actions = Actions(copies.action_space, first.metadata.get("functions"))
        self.read_first_info(wants_lives)
        most = MAX_BATCH_NUMBERS // copies.seats // (self.observations.size() + self.actions.size)
        if count > most:
            raise Refusal(f"a batch holds up to {most:,} copies, not {count:,}. Lower `actor.envs`")
        if isinstance(copies, SingleCopies):
            copies.fill(lambda: maker.make(count), count, read_spaces)
        spec = getattr(first, "spec", None)
        limit = getattr(getattr(spec, "config", spec), "max_episode_steps", None)
        description = {
            "observation": self.observations.describe(),
            "action": self.actions.describe(),
            "functions": self.actions.functions,
            "two_players": bool(first.metadata.get("two_players")),
            "has_lives": self.lives is not None,
            "seats": copies.seats,
            "masked": self.mask is not None,
            "has_time_limit": (limit or maker.time_limit) is not None,
            "is_vector": isinstance(copies, VectorCopies),
            "notes": notes,
        }
        return json.dumps(description, default=int).encode()

    def read_first_info(self, wants_lives: bool) -> None:
        """Nothing declares a mask or lives, so a first reset must show them."""
        for result in self.copies.reset([(0, 0)]):
            if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
                raise Refusal(f"reset returned {reprlib.repr(result)}, not (observation, info)")
            if result[0] is not WAITING:
                break
        if wants_lives and LIVES in result[1]:
            self.lives = Array(f'info["{LIVES}"]', gymnasium.spaces.Discrete(1 << 31))
        self.always_legal = MASK not in result[1]
        if MASK in result[1] or self.actions.functions:
            if not self.actions.masked:
                raise Refusal(f'info["{MASK}"] needs Discrete actions. Leave it out')
            flags = gymnasium.spaces.MultiBinary(sum(self.actions.masked))
            self.mask = Array(f'info["{MASK}"]', flags)
            ends = np.cumsum([0, *self.actions.masked]) * self.mask.dtype.itemsize
            self.branches = [slice(start, end) for start, end in itertools.pairwise(ends)]

    def reset(self, body: bytes) -> bytes:
        return b"".join(self.begin(list(START.iter_unpack(body))))

    def begin(self, starts: Sequence[tuple[int, int]]) -> list[bytes]:
        chunks = []
        for observation, info in self.copies.reset(starts):
            if observation is WAITING:
                chunks.append(self.waiting_row(truncated=False))
                continue
            chunks.append(self.observations.encode(observation))
            chunks.append(self.encode_mask(info, ended=False))
            if self.lives is not None:
                chunks.append(self.lives.encode(info.get(LIVES)))
            chunks.append(BEGINNING)
        return chunks

    def step(self, body: bytes) -> bytes:
        """The rows of the step, and then the first rows of each planned reset that it led to."""
        (count,) = COUNT.unpack_from(body)
        numbers = memoryview(body)[4 : 4 + 8 * count].cast("I").tolist()
        actions = self.actions.decode(body, 4 + 8 * count)
        chunks: list[bytes] = []
        add, encode, pack = chunks.append, self.observations.encode, OUTCOME.pack
        masked, lives = self.mask is not None, self.lives
        ended = []
        for row, result in enumerate(self.copies.step(numbers[:count], actions)):
            observation, reward, terminated, truncated, info = result
            if terminated or truncated:
                ended.append(row)
            if observation is WAITING:
                add(self.waiting_row(truncated))
                continue
            add(encode(observation))
            if masked or MASK in info:
                add(self.encode_mask(info, ended=terminated or truncated))
            if lives is not None:
                add(lives.encode(info.get(LIVES)))
            if not isinstance(reward, (float, int)):
                reward = number(reward)
            add(pack(reward, terminated, truncated, False, success(info) if info else UNREPORTED))
        if ended:
            seats = self.copies.seats
            places = ended
            if seats > 1:
                done_seats = Counter(row // seats for row in ended)
                places = [place for place, done in done_seats.items() if done == seats]
            starts = [(numbers[at], numbers[count + at]) for at in places]
            starts = [start for start in starts if start[1] != UNPLANNED]
            chunks += self.begin(starts) if starts else []
        return b"".join(chunks)

    def waiting_row(self, truncated: bool) -> bytes:
        lives = b"" if self.lives is None else self.lives.blank()
        outcome = OUTCOME.pack(0.0, False, truncated, True, UNREPORTED)
        return self.observations.blank() + self.encode_mask({}, ended=True) + lives + outcome

    def encode_mask(self, info: dict[str, Any], ended: bool) -> bytes:
        if self.always_legal and MASK in info:
            raise Refusal(f'info["{MASK}"] appeared, but the first reset had none. Add it there')
        if self.mask is None:
            return b""
        if MASK in info:
            flags = self.mask.encode(self.actions.flags(info[MASK]))
            if all(flags[branch].strip(b"\0") for branch in self.branches):
                return flags
        if not ended and not self.always_legal:
            fault = "allows no action" if MASK in info else "is missing"
            raise Refusal(f'info["{MASK}"] {fault}, though the episode has not ended')
        # A learner takes the best legal value of a last observation too, so one must exist.
        return self.mask.encode(np.ones(self.mask.shape, bool))

    def draw(self, _: bytes) -> bytes:
        env = self.copies.first
        frame = np.asarray(env.render())
        if isinstance(self.copies, VectorCopies) and frame.ndim == 4:
            frame = frame[0]
        if frame.dtype != np.uint8 or frame.shape[2:] not in ((3,), (4,)) or not frame.size:
            raise Refusal(
                f"render returned {frame.dtype} of shape {frame.shape}, but a picture is uint8 of"
                " shape (height, width, 3)"
            )
        fps = env.metadata.get("render_fps") or DEFAULT_FPS
        return PICTURE.pack(*frame.shape[:2], 1 / fps) + frame[..., :3].tobytes()

    def close(self) -> None:
        if hasattr(self, "copies"):
            self.copies.close()


def read_spaces(env: Any) -> Any:
    """Text spaces are left out, as some never compare equal."""
    return [
        array.space for array in arrays(observations(env.observation_space, []))
    ], env.action_space


def success(info: dict[str, Any]) -> int:
    for key, code in (("is_success", NOW), ("success", EVER)):
        flag = info.get(key)
        if isinstance(flag, np.ndarray) and flag.size == 1:
            flag = flag.item()
        # Anything but one number is the environment's own use of the name.
        if isinstance(flag, (int, float, np.bool_, np.number)):
            return code if flag else NO
    return UNREPORTED


def number(reward: Any) -> float:
    array = np.asarray(reward)
    if array.size != 1 or array.dtype.kind not in "biuf":
        raise Refusal(f"the reward is {reprlib.repr(reward)}, but should be one number")
    return float(array.item())
