// Failed threads wait for the host, which reads memory through them and says whether they are to exit.
//
// The lanes that fail together take a ticket. One such group at a time is the *speaker*: it asks the host about all
// tickets so far, and the others wait on device memory. capture/core/src/mailbox.rs is the host's side.

namespace gpulog::detail {

template <class P>
struct Hold {
    /// Zero unless the host wants to be asked.
    GPULOG_INLINE_ static u64 mailbox() { return P::wide_setting(P::catalogue() + capture::kMailbox); }

    /// Waits until the host has looked at this launch, after this call began. False if the launch is to end in a trap.
    GPULOG_SHARED_ static bool await_host() {
        const u32 lanes = P::active();
        const u64 began = P::now(), ticket = by_leader(lanes, [] {
                      // Without it the host could answer this ticket before it can see the error slot.
                      P::fence();
                      return P::add(P::catalogue() + capture::kTickets, 1) + 1;
                  });
        GPULOG_ROLLED_
        for (;;) {
            const u32 turn = by_leader(lanes, [&] { return take_turn(ticket, began); });
            if (turn & (kGoOn | kTrap)) return turn & kGoOn;
            turn & kSpeak ? speak(lanes) : P::pause(50000);
        }
    }

private:
    /// These are bits, since a compiler turns a chain of comparisons into a table, which needs a constant bank.
    static constexpr u32 kWait = 0, kSpeak = 1, kGoOn = 2, kTrap = 4;
    /// In place of the bytes to copy: the speaker's question is settled.
    static constexpr u32 kSettled = 1u << 31;

    /// Has one lane call `body`, so that all take the same branch on its result.
    template <class Body>
    GPULOG_INLINE_ static auto by_leader(u32 lanes, Body body) {
        decltype(body()) result = 0;
        if (P::rank(lanes) == 0) result = body();
        return P::broadcast(lanes, result, P::leader(lanes));
    }

    GPULOG_INLINE_ static bool is_overdue(u64 began) { return P::now() - began >= capture::kLongestHold; }

    GPULOG_INLINE_ static u32 take_turn(u64 ticket, u64 began) {
        const u64 released = P::load(P::catalogue() + capture::kReleased), speaker = P::catalogue() + capture::kSpeaker;
        if (released >= ticket) return released == capture::kAnswerTrap ? kTrap : kGoOn;
        if (is_overdue(began)) return kTrap;
        return P::load(speaker) == 0 && P::swap_if(speaker, 0, 1) == 0 ? kSpeak : kWait;
    }

    GPULOG_INLINE_ static void speak(u32 lanes) {
        if (P::rank(lanes) == 0) ask();
        GPULOG_ROLLED_
        for (;;) {
            const u32 bytes = by_leader(lanes, [] { return listen(); });
            if (bytes & kSettled) return;
            bytes != 0 ? copy(lanes, bytes) : P::pause(10000);
        }
    }

    GPULOG_INLINE_ static void ask() {
        // The last speaker's question covers no more tickets than this one.
        P::device_fence();
        const u64 tickets = P::load(P::catalogue() + capture::kTickets), now = P::now();
        P::store(P::catalogue() + capture::kQuestion, tickets);
        P::store(P::catalogue() + capture::kQuestionTime, now);
        P::store(mailbox() + capture::kMailAskedAt, now);
        P::fence();
        P::store(mailbox() + capture::kMailAsked, tickets);
    }

    /// Passes the host's answer on, or returns the bytes that the host wants copied.
    GPULOG_INLINE_ static u32 listen() {
        u64 answer = P::load(mailbox() + capture::kMailAnswered);
        if (answer < P::load(P::catalogue() + capture::kQuestion)) {
            if (!is_overdue(P::load(P::catalogue() + capture::kQuestionTime))) {
                return u32(P::load(mailbox() + capture::kMailCopyBytes));
            }
            answer = capture::kAnswerTrap;
        }
        // Acquires what the host has stored before its answer, such as the number of freed slots.
        P::fence();
        P::raise(P::catalogue() + capture::kReleased, answer);
        P::store(P::catalogue() + capture::kSpeaker, 0);
        return kSettled;
    }

    /// It touches no byte outside the two ranges.
    GPULOG_INLINE_ static void copy(u32 lanes, u32 bytes) {
        // The host has stored the addresses before the size.
        P::fence();
        const u64 from = P::load(mailbox() + capture::kMailCopyFrom), to = P::load(mailbox() + capture::kMailCopyTo);
        if ((from | to | bytes) % record::kCellBytes == 0) {
            GPULOG_ROLLED_
            for (u32 at = P::rank(lanes) * record::kCellBytes; at < bytes; at += P::count(lanes) * record::kCellBytes) {
                const u64 low = P::load(from + at), high = P::load(from + at + 8);
                P::store_cell(to + at, {u32(low), u32(low >> 32), u32(high)}, u32(high >> 32));
            }
        } else {
            GPULOG_ROLLED_
            for (u32 at = P::rank(lanes); at < bytes; at += P::count(lanes)) {
                *reinterpret_cast<volatile u8*>(to + at) = *reinterpret_cast<const volatile u8*>(from + at);
            }
        }
        // The vote waits for every lane's fence, so all bytes have arrived before the host is told.
        P::fence();
        if (P::ballot(lanes, P::rank(lanes) == 0) >> P::lane() & 1) P::store(mailbox() + capture::kMailCopyBytes, 0);
    }
};

}  // namespace gpulog::detail
