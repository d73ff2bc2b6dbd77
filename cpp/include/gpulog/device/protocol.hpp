// The constants of the wire, which docs/protocol.md describes.
// Generated from protocol/: `GPULOG_BLESS=1 cargo test -p gpulog-capi` writes it again.

namespace gpulog::detail::wire {
[[maybe_unused]] constexpr u32 kVersion = 3;
}  // namespace gpulog::detail::wire

namespace gpulog::detail::ctl {
[[maybe_unused]] constexpr u64 kLinkVersion = 0;
[[maybe_unused]] constexpr u64 kLinkControl = 8;
[[maybe_unused]] constexpr u64 kGateLevel = 0;
[[maybe_unused]] constexpr u64 kGateBlocks = 4;
[[maybe_unused]] constexpr u64 kGateBlockRange = 8;
[[maybe_unused]] constexpr u64 kRing = 0;
[[maybe_unused]] constexpr u64 kRingMask = 8;
[[maybe_unused]] constexpr u64 kRingShift = 12;
[[maybe_unused]] constexpr u64 kMaxRecord = 16;
[[maybe_unused]] constexpr u64 kWhenFull = 20;
[[maybe_unused]] constexpr u64 kMaxUsual = 24;
[[maybe_unused]] constexpr u64 kOnThrow = 28;
[[maybe_unused]] constexpr u64 kFile = 32;
[[maybe_unused]] constexpr u64 kSites = 40;
[[maybe_unused]] constexpr u64 kMarks = 48;
[[maybe_unused]] constexpr u64 kSlots = 56;
[[maybe_unused]] constexpr u64 kSiteBytes = 64;
[[maybe_unused]] constexpr u64 kMarkMask = 68;
[[maybe_unused]] constexpr u64 kSlotMask = 72;
[[maybe_unused]] constexpr u64 kFilter = 128;
[[maybe_unused]] constexpr u64 kFilterBlockStart = 128;
[[maybe_unused]] constexpr u64 kFilterBlockEnd = 136;
[[maybe_unused]] constexpr u64 kFilterThreadStart = 144;
[[maybe_unused]] constexpr u64 kFilterThreadEnd = 148;
[[maybe_unused]] constexpr u64 kFilterCap = 152;
[[maybe_unused]] constexpr u64 kFilterLine = 160;
[[maybe_unused]] constexpr u64 kFilterFileLength = 164;
[[maybe_unused]] constexpr u64 kFilterFile = 168;
[[maybe_unused]] constexpr u32 kMaxFilterFile = 216;
[[maybe_unused]] constexpr u64 kLimit = 512;
[[maybe_unused]] constexpr u64 kReadAt = 520;
[[maybe_unused]] constexpr u64 kReadBegun = 528;
[[maybe_unused]] constexpr u64 kStalledAt = 536;
[[maybe_unused]] constexpr u64 kMovedAt = 544;
[[maybe_unused]] constexpr u64 kHeartbeat = 552;
[[maybe_unused]] constexpr u64 kHeartbeatAt = 560;
[[maybe_unused]] constexpr u64 kStoppedAt = 568;
[[maybe_unused]] constexpr u64 kCapMetAt = 576;
[[maybe_unused]] constexpr u64 kCounters = 640;
[[maybe_unused]] constexpr u64 kHead = 640;
[[maybe_unused]] constexpr u64 kSent = 768;
[[maybe_unused]] constexpr u64 kLost = 776;
[[maybe_unused]] constexpr u64 kUnlisted = 800;
[[maybe_unused]] constexpr u64 kSlotsTaken = 808;
[[maybe_unused]] constexpr u64 kSiteBytesTaken = 816;
[[maybe_unused]] constexpr u64 kCountersEnd = 824;
[[maybe_unused]] constexpr u64 kTallies = 1024;
[[maybe_unused]] constexpr u64 kTallyBytes = 64;
[[maybe_unused]] constexpr u64 kTallyOpen = 0;
[[maybe_unused]] constexpr u64 kTallyLaunch = 8;
[[maybe_unused]] constexpr u64 kTallyKey = 16;
[[maybe_unused]] constexpr u64 kTallyCount = 24;
[[maybe_unused]] constexpr u64 kTallyGroups = 32;
[[maybe_unused]] constexpr u64 kTallyWhole = 40;
[[maybe_unused]] constexpr u64 kSet = 17408;
[[maybe_unused]] constexpr u32 kSetPlaces = 8192;
[[maybe_unused]] constexpr u32 kSetProbes = 64;
[[maybe_unused]] constexpr u64 kPlaceBytes = 32;
[[maybe_unused]] constexpr u64 kPlaceId = 0;
[[maybe_unused]] constexpr u64 kPlaceSite = 8;
[[maybe_unused]] constexpr u64 kPlaceSeen = 16;
[[maybe_unused]] constexpr u64 kPlaceOver = 24;
[[maybe_unused]] constexpr u32 kNoSite = 0xffffffff;
[[maybe_unused]] constexpr u64 kAdmitted = 279552;
[[maybe_unused]] constexpr u64 kControlBytes = 279680;
[[maybe_unused]] constexpr u32 kWhenFullWait = 0;
[[maybe_unused]] constexpr u32 kWhenFullDrop = 1;
[[maybe_unused]] constexpr u32 kWhenFullOverwrite = 2;
[[maybe_unused]] constexpr u32 kOnThrowTrap = 0;
[[maybe_unused]] constexpr u32 kOnThrowExit = 1;
[[maybe_unused]] constexpr u32 kLostFull = 0;
[[maybe_unused]] constexpr u32 kLostTooLarge = 1;
[[maybe_unused]] constexpr u32 kLostNoSite = 2;
[[maybe_unused]] constexpr u32 kLostCauses = 3;
[[maybe_unused]] constexpr u64 kReadEvery = 2000;
[[maybe_unused]] constexpr u64 kQueueAfter = 100000000;
[[maybe_unused]] constexpr u64 kQueueStopped = 10000000;
[[maybe_unused]] constexpr u64 kSilence = 100000000;
[[maybe_unused]] constexpr u64 kStall = 2000000000;
[[maybe_unused]] constexpr u64 kMaxWait = 0x2540be400;
[[maybe_unused]] constexpr u64 kLinger = 1000000;
[[maybe_unused]] constexpr u32 kMirrorShift = 7;
}  // namespace gpulog::detail::ctl

namespace gpulog::detail::grant {
[[maybe_unused]] constexpr u64 kOpen = 0x8000000000000000;
[[maybe_unused]] constexpr u32 kEndShift = 33;
[[maybe_unused]] constexpr u32 kEndDropped = 2;
}  // namespace gpulog::detail::grant

namespace gpulog::detail::file {
[[maybe_unused]] constexpr u64 kMagic = 0x4652474f4c555047;
[[maybe_unused]] constexpr u64 kHeaderBytes = 4096;
[[maybe_unused]] constexpr u64 kVersion = 8;
[[maybe_unused]] constexpr u64 kSiteBytes = 16;
[[maybe_unused]] constexpr u64 kMarkCount = 24;
[[maybe_unused]] constexpr u64 kSlotCount = 32;
[[maybe_unused]] constexpr u64 kRingCells = 40;
[[maybe_unused]] constexpr u64 kStart = 48;
[[maybe_unused]] constexpr u64 kWhenFull = 56;
[[maybe_unused]] constexpr u64 kOnThrow = 64;
[[maybe_unused]] constexpr u64 kPid = 72;
[[maybe_unused]] constexpr u64 kRank = 80;
[[maybe_unused]] constexpr u64 kDevice = 88;
[[maybe_unused]] constexpr u64 kCreated = 96;
[[maybe_unused]] constexpr u64 kClockOffset = 104;
[[maybe_unused]] constexpr u64 kNone = 0xffffffffffffffff;
[[maybe_unused]] constexpr u64 kLimit = 128;
[[maybe_unused]] constexpr u64 kHeartbeat = 192;
[[maybe_unused]] constexpr u64 kSlotsFreed = 256;
[[maybe_unused]] constexpr u64 kState = 384;
[[maybe_unused]] constexpr u64 kDelivered = 392;
[[maybe_unused]] constexpr u64 kReportedLost = 400;
[[maybe_unused]] constexpr u64 kUnwritten = 408;
[[maybe_unused]] constexpr u64 kPosition = 416;
[[maybe_unused]] constexpr u64 kPending = 424;
[[maybe_unused]] constexpr u64 kPendingFrom = 432;
[[maybe_unused]] constexpr u64 kFaultKind = 440;
[[maybe_unused]] constexpr u64 kSent = 512;
[[maybe_unused]] constexpr u64 kLost = 520;
[[maybe_unused]] constexpr u64 kUnlisted = 544;
[[maybe_unused]] constexpr u64 kPassedOn = 552;
[[maybe_unused]] constexpr u64 kAnyOver = 560;
[[maybe_unused]] constexpr u64 kProgram = 1024;
[[maybe_unused]] constexpr u64 kHost = 1280;
[[maybe_unused]] constexpr u64 kDeviceName = 1536;
[[maybe_unused]] constexpr u64 kFault = 1792;
[[maybe_unused]] constexpr u64 kTextBytes = 256;
[[maybe_unused]] constexpr u64 kStateRunning = 0;
[[maybe_unused]] constexpr u64 kStateExited = 1;
[[maybe_unused]] constexpr u64 kStateFaulted = 2;
[[maybe_unused]] constexpr u64 kStateAbandoned = 3;
[[maybe_unused]] constexpr u64 kFaultTrap = 0;
[[maybe_unused]] constexpr u64 kFaultUnexplained = 1;
[[maybe_unused]] constexpr u64 kMinRingCells = 256;
[[maybe_unused]] constexpr u64 kMaxRingCells = 1073741824;
[[maybe_unused]] constexpr u64 kMaxSiteBytes = 1044480;
[[maybe_unused]] constexpr u64 kMaxMarks = 4096;
}  // namespace gpulog::detail::file

namespace gpulog::detail::record {
[[maybe_unused]] constexpr u64 kCellBytes = 16;
[[maybe_unused]] constexpr u32 kCellWords = 3;
[[maybe_unused]] constexpr u32 kHeaderCells = 3;
[[maybe_unused]] constexpr u32 kLanes = 32;
[[maybe_unused]] constexpr u32 kTagFirst = 1;
[[maybe_unused]] constexpr u32 kTagWritten = 2;
[[maybe_unused]] constexpr u32 kTagLapShift = 2;
[[maybe_unused]] constexpr u32 kRecordShare = 8;
[[maybe_unused]] constexpr u32 kMaxRecordCells = 8192;
[[maybe_unused]] constexpr u32 kPackedCells = 22;
[[maybe_unused]] constexpr u32 kPacked = 32768;
[[maybe_unused]] constexpr u32 kLone = 0x80000000;
[[maybe_unused]] constexpr u32 kLoneLaneShift = 16;
[[maybe_unused]] constexpr u64 kLaunchMask = 0xffffffffffff;
}  // namespace gpulog::detail::record

namespace gpulog::detail::site {
[[maybe_unused]] constexpr u64 kEntryId = 0;
[[maybe_unused]] constexpr u64 kEntryLength = 8;
[[maybe_unused]] constexpr u64 kEntryDescriptor = 12;
[[maybe_unused]] constexpr u64 kEntryLine = 16;
[[maybe_unused]] constexpr u64 kEntryFileLength = 20;
[[maybe_unused]] constexpr u64 kEntryFile = 22;
[[maybe_unused]] constexpr u32 kEntryAlign = 16;
[[maybe_unused]] constexpr u8 kFlagCode = 1;
[[maybe_unused]] constexpr u8 kFlagOwnFormat = 2;
[[maybe_unused]] constexpr u8 kFlagFirst = 4;
[[maybe_unused]] constexpr u32 kMaxDescriptor = 60000;
[[maybe_unused]] constexpr u32 kMaxFailureDescriptor = 3000;
[[maybe_unused]] constexpr u32 kMaxArgs = 64;
[[maybe_unused]] constexpr u32 kMaxString = 4096;
[[maybe_unused]] constexpr u32 kMaxSlice = 1024;
[[maybe_unused]] constexpr u64 kHashStart = 0xcbf29ce484222325;
[[maybe_unused]] constexpr u64 kHashFactor = 0x100000001b3;
[[maybe_unused]] constexpr u8 kKindMessage = 0;
[[maybe_unused]] constexpr u8 kKindThrow = 1;
[[maybe_unused]] constexpr u8 kKindAssertion = 2;
[[maybe_unused]] constexpr u8 kKindKernel = 4;
[[maybe_unused]] constexpr u8 kLevelError = 1;
[[maybe_unused]] constexpr u8 kLevelWarn = 2;
[[maybe_unused]] constexpr u8 kLevelInfo = 3;
[[maybe_unused]] constexpr u8 kLevelDebug = 4;
[[maybe_unused]] constexpr u8 kLevelTrace = 5;
[[maybe_unused]] constexpr u8 kSyntaxPrintf = 1;
[[maybe_unused]] constexpr u8 kSyntaxVendor = 2;
[[maybe_unused]] constexpr u8 kSyntaxBraces = 3;
}  // namespace gpulog::detail::site

namespace gpulog::detail::slot {
[[maybe_unused]] constexpr u64 kSlotBytes = 8192;
[[maybe_unused]] constexpr u32 kMaxSlots = 256;
[[maybe_unused]] constexpr u32 kSlotsALaunch = 4;
[[maybe_unused]] constexpr u64 kWhole = 0;
[[maybe_unused]] constexpr u64 kCount = 8;
[[maybe_unused]] constexpr u64 kLaunch = 16;
[[maybe_unused]] constexpr u64 kTime = 24;
[[maybe_unused]] constexpr u64 kThread = 32;
[[maybe_unused]] constexpr u64 kWords = 48;
[[maybe_unused]] constexpr u64 kGroups = 64;
[[maybe_unused]] constexpr u32 kMaxGroups = 32;
[[maybe_unused]] constexpr u64 kEntry = 576;
}  // namespace gpulog::detail::slot

namespace gpulog::detail::types {
[[maybe_unused]] constexpr u8 kTypeBool = 1;
[[maybe_unused]] constexpr u8 kTypeChar = 2;
[[maybe_unused]] constexpr u8 kTypeU8 = 3;
[[maybe_unused]] constexpr u8 kTypeU16 = 4;
[[maybe_unused]] constexpr u8 kTypeU32 = 5;
[[maybe_unused]] constexpr u8 kTypeU64 = 6;
[[maybe_unused]] constexpr u8 kTypeU128 = 7;
[[maybe_unused]] constexpr u8 kTypeUsize = 8;
[[maybe_unused]] constexpr u8 kTypeI8 = 9;
[[maybe_unused]] constexpr u8 kTypeI16 = 10;
[[maybe_unused]] constexpr u8 kTypeI32 = 11;
[[maybe_unused]] constexpr u8 kTypeI64 = 12;
[[maybe_unused]] constexpr u8 kTypeI128 = 13;
[[maybe_unused]] constexpr u8 kTypeIsize = 14;
[[maybe_unused]] constexpr u8 kTypeF16 = 15;
[[maybe_unused]] constexpr u8 kTypeBf16 = 16;
[[maybe_unused]] constexpr u8 kTypeF32 = 17;
[[maybe_unused]] constexpr u8 kTypeF64 = 18;
[[maybe_unused]] constexpr u8 kTypePointer = 19;
[[maybe_unused]] constexpr u8 kTypeStr = 20;
[[maybe_unused]] constexpr u8 kTypeCStr = 21;
[[maybe_unused]] constexpr u8 kTypeF8E4m3 = 22;
[[maybe_unused]] constexpr u8 kTypeF8E5m2 = 23;
[[maybe_unused]] constexpr u8 kTypeF8E8m0 = 24;
[[maybe_unused]] constexpr u8 kTypeF6E2m3 = 25;
[[maybe_unused]] constexpr u8 kTypeF6E3m2 = 26;
[[maybe_unused]] constexpr u8 kTypeF4E2m1 = 27;
[[maybe_unused]] constexpr u8 kTypeArray = 32;
[[maybe_unused]] constexpr u8 kTypeSlice = 33;
[[maybe_unused]] constexpr u8 kTypeTuple = 34;
[[maybe_unused]] constexpr u8 kTypeStruct = 35;
[[maybe_unused]] constexpr u8 kTypeEnum = 36;
[[maybe_unused]] constexpr u8 kTypeOption = 37;
[[maybe_unused]] constexpr u8 kTypeResult = 38;
[[maybe_unused]] constexpr u8 kTypeComplex = 39;
[[maybe_unused]] constexpr u8 kTypeLimitedSlice = 40;
[[maybe_unused]] constexpr u32 kNullString = 0xffffffff;
[[maybe_unused]] constexpr u32 kMaxDepth = 16;
[[maybe_unused]] constexpr u32 kMaxFields = 255;
}  // namespace gpulog::detail::types

namespace gpulog::detail::capture {
[[maybe_unused]] constexpr u64 kLinkShortcut = 16;
[[maybe_unused]] constexpr u64 kLinkGate = 24;
[[maybe_unused]] constexpr u64 kLinkCatalogue = 48;
[[maybe_unused]] constexpr u64 kLinkBytes = 56;
[[maybe_unused]] constexpr u64 kAsserted = 0;
[[maybe_unused]] constexpr u64 kAssertionTexts = 8;
[[maybe_unused]] constexpr u64 kMaxAssertionTexts = 32;
[[maybe_unused]] constexpr u64 kAssertionsTrap = 16;
[[maybe_unused]] constexpr u64 kTextLength = 128;
[[maybe_unused]] constexpr u64 kText = 136;
[[maybe_unused]] constexpr u32 kMaxText = 240;
[[maybe_unused]] constexpr u64 kFormats = 384;
[[maybe_unused]] constexpr u64 kOthers = 655872;
[[maybe_unused]] constexpr u64 kCatalogueBytes = 1311360;
[[maybe_unused]] constexpr u64 kTableTaken = 0;
[[maybe_unused]] constexpr u64 kTablePlaces = 128;
[[maybe_unused]] constexpr u32 kPlaces = 8192;
[[maybe_unused]] constexpr u64 kPlaceBytes = 32;
[[maybe_unused]] constexpr u32 kProbes = 32;
[[maybe_unused]] constexpr u64 kTableEntries = 262272;
[[maybe_unused]] constexpr u64 kEntryBytes = 393216;
[[maybe_unused]] constexpr u32 kEntryAlign = 128;
[[maybe_unused]] constexpr u64 kTableBytes = 655488;
[[maybe_unused]] constexpr u32 kMaxArgs = 32;
[[maybe_unused]] constexpr u32 kMaxWidth = 65535;
}  // namespace gpulog::detail::capture
