#!/usr/bin/env bash
# sbatch --nodes=2 --ntasks=16 deploy/slurm/train.sbatch RUN CONFIG [FLAGS FOR THE LEARNER]
# Replay and the learner run on the first node, and an actor in each remaining task.
# docs/slurm.md describes the variables.
#
#SBATCH --job-name=understudy
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=B:USR1@60
set -euo pipefail

fail() {
    echo "error: $*" >&2
    exit 1
}

[[ $# -ge 2 && $1 != -* && -n ${SLURM_JOB_ID:-} ]] ||
    fail "usage: sbatch --ntasks=N train.sbatch RUN CONFIG [FLAGS FOR THE LEARNER]"
run=$(realpath --canonicalize-missing -- "$1")
shift

understudy=$(command -v "${UNDERSTUDY_BINARY:-understudy}") ||
    fail "cannot find ${UNDERSTUDY_BINARY:-understudy}; put it on PATH, or set UNDERSTUDY_BINARY"
reserved=${UNDERSTUDY_RESERVED_TASKS:-2}
((${SLURM_NTASKS:-1} > reserved)) ||
    fail "replay and the learner take $reserved tasks; give sbatch a higher --ntasks"
# Jobs may share a node. These ports lie below those that Linux hands out.
port=${UNDERSTUDY_PORT:-$((20000 + SLURM_JOB_ID % 10000))}
client=(--restart --replay "$(hostname):$port" --give-up-after "${UNDERSTUDY_GIVE_UP_AFTER:-600}")
read -ra actor_flags <<<"${UNDERSTUDY_ACTOR_FLAGS:-}"

# The tokens stay out of the run's folder, which people copy and share.
private=$run.slurm
mkdir -p "$private"
chmod 700 "$private"
unset UNDERSTUDY_TOKEN
export UNDERSTUDY_TOKEN_FILE=$private/token UNDERSTUDY_TLS=${UNDERSTUDY_TLS:-true}
for role in actor watcher; do
    (umask 077 && "$understudy" token "$private/token" --role "$role" >"$private/$role-token")
done

# Slurm sends USR1 before the time limit, and TERM when it cancels or requeues the job.
interrupted=
trap 'interrupted=yes' USR1 TERM

echo "replay is at $(hostname):$port; its log and the actors' are in $private" >&2
# These two are not steps, because srun answers TERM by killing its tasks before they can save.
"$understudy" replay --restart --listen "0.0.0.0:$port" --dir "$private/replay" \
    >>"$private/replay.log" 2>&1 &
replay=$!
"$understudy" learner "$@" --out "$run" "${client[@]}" --json >"$private/result.json" &
learner=$!
# shellcheck disable=SC2016 # Each task expands these variables itself.
unless_reserved='[ "$SLURM_NODEID" = 0 ] && [ "$SLURM_LOCALID" -lt "$0" ] || exec "$@"'
# The options keep the other actors going when one task ends, whatever the site's defaults.
UNDERSTUDY_TOKEN_FILE=$private/actor-token \
    srun --kill-on-bad-exit=0 --wait=0 --mpi=none --export=ALL --label \
    --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}" sh -c "$unless_reserved" "$reserved" \
    "$understudy" actor "${client[@]}" ${actor_flags[@]+"${actor_flags[@]}"} \
    >>"$private/actors.log" 2>&1 &
actors=$!

is_alive() { kill -0 "$1" 2>/dev/null; }
# Slurm's TERM reaches `sleep` too.
pause() { sleep "$1" || true; } 2>/dev/null
job_has() { [[ $(scontrol show job "$SLURM_JOB_ID") =~ [[:space:]]$1 ]]; }

# Sets `code` to the exit code. A signal cuts `wait` short, so it is called only after the end.
stop() {
    kill -TERM "$1" 2>/dev/null || true
    while is_alive "$1"; do pause 0.2; done
    code=0
    wait "$1" || code=$?
}

had_actors=yes
while [[ ! $interrupted ]] && is_alive $learner && is_alive $replay; do
    if [[ $had_actors ]] && ! is_alive $actors; then
        had_actors=
        # Pre-emption with a grace time stops the steps at once, and tells this script nothing.
        if job_has 'PreemptTime=[0-9]'; then interrupted=yes; fi
    fi
    pause 1
done

stop $learner
learner_code=$code
stop $replay
replay_code=$code
stop $actors

if grep -Eq '"stopped_by":"(steps|time|return)"' "$private/result.json"; then
    cat "$private/result.json"
    exit "$learner_code"
fi
# Codes above 128 mean that a signal killed the process, which another start can mend.
if ((learner_code > 0 && learner_code <= 128)); then
    exit "$learner_code"
elif ((replay_code > 0 && replay_code <= 128)); then
    fail "replay failed: $(tail -n 1 "$private/replay.log" | sed 's/^error: //')"
fi

# A job that is no longer running was cancelled, or Slurm is requeuing it already.
if job_has JobState=RUNNING; then
    ((${SLURM_RESTART_COUNT:-0} < ${UNDERSTUDY_MAX_REQUEUES:-100})) ||
        fail "the run is unfinished after ${SLURM_RESTART_COUNT:-0} requeues; submit it again"
    echo "the run is unfinished, so the job goes back to the queue" >&2
    scontrol requeue "$SLURM_JOB_ID"
fi
exit 143
