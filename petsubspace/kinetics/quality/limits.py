"""Every limit by which the app judges a user's data, each with its reason.

A check is of one of three kinds. Where the data contradict themselves, what depends on them is
withheld. Where the app infers what the user knows, an option overrules it. Where a number is only
less certain, the doubt enters its standard error, and too large an error withholds it.
Times are in seconds.
"""

# === Contradictions ===

# --- Sidecars, headers and doses

# Sound sidecars disagree with their own decay factors by up to 2% of activity.
DECAY_RECORDS_AGREE = 0.04
# With less decay than this over the scan, the factors cannot show which half-life they follow.
DECAY_THAT_SHOWS_HALF_LIFE = 0.1
# Two records of one injection, in the sidecars of its runs, differ by the clocks' rounding.
SAME_INJECTION_SECONDS = 10.0
# Runs whose scales differ by less than this share need no rescaling.
SAME_RUN_SCALE = 0.02
# Some scanners rest a moment between frames, but not for this share of most of them.
MOST_DEAD_TIME = 0.02
# Fewer frames than this with gaps between them are a row of static scans.
FEWEST_FRAMES_FOR_GAP_PATTERN = 6
# Steps between starts that are this far from the durations mix minutes with seconds.
OTHER_TIME_UNIT_FACTOR = 30.0
# Next to no area comes before this, so an earlier frame that is NaN throughout was only empty.
LATEST_EMPTY_FRAME_SECONDS = 60.0
# Timed in minutes, a dynamic and a static scan would seem shorter than these.
SHORTEST_DYNAMIC_SECONDS, SHORTEST_STATIC_SECONDS = 250.0, 60.0
# Later than both of these, too little activity is left to scan: the start is a time of day.
LATEST_START_SECONDS, LATEST_START_HALF_LIVES = 6 * 3600.0, 6.0
# No head fits in fewer millimetres, and no scanner's bore is wider.
FIELD_OF_VIEW_MM = (30.0, 1000.0)
BODY_KILOGRAMS = (1.0, 400.0)
# Two weights of one person at one scan. Weights that changed between sessions go in sessions.tsv.
SAME_WEIGHT_FACTOR = 1.1
# The largest doses in use, of oxygen-15, are near 100 mCi.
DOSE_BECQUERELS = (1e6, 4e9)
# Decay since the assay cannot part two records of one dose by this factor, and a wrong unit does.
SAME_DOSE_FACTOR = 5.0
# The brain gets a sixth of the heart's output, so it cannot hold a fifth of the dose. It weighs
# 1.2 kg, and in a small body up to 2% of that.
MOST_DOSE_IN_BRAIN, BRAIN_KILOGRAMS, BRAIN_SHARE_OF_BODY = 0.2, 1.2, 0.02
# The brain's blood alone gives a higher SUV, even for a tracer that stays out of the tissue.
LEAST_BRAIN_SUV = 0.025

# --- The brain's curves

# Once the bolus has passed, no noise moves the brain's mean by this share of its peak in one frame.
BOLUS_SECONDS, LARGEST_LATE_STEP = 300.0, 0.15
# Nor does activity that has stopped rising gain this factor and keep it.
LARGEST_LASTING_LEAP = 1.5
# After an injection the first frames lie far from the trend of the next ten minutes. Within this
# share of it, the tracer was there already.
ON_TREND, TREND_SECONDS = 0.1, 600.0
# A second decay correction makes the brain's late slope, in log activity against log time, exceed
# its slope in mid-scan by this much. Trapping raises a curve ever more slowly.
STEEPER_IF_CORRECTED_TWICE = 0.35
# A frame that saw less of the brain has no values to speak of.
LEAST_SEEN_OF_BRAIN = 0.5
# The tracer has arrived once the brain holds the first share of its peak. A frame that then keeps
# less than the second share of the one before it holds no counts to speak of.
ARRIVED_IN_BRAIN, EMPTY_FRAME = 0.1, 0.1
# The first pass through the vessels is itself a spike, for this long after the arrival.
FIRST_PASS_SECONDS = 120.0
# A broken frame is off its neighbours' trend by the first factor, and beyond each by the second.
FRAME_OFF_TREND, FRAME_BEYOND_NEIGHBOURS = 1.55, 1.25
# It is also off by this many times what the nearest frames are, which shows their noise.
FRAME_ABOVE_NOISE, NEAREST_FRAMES = 7.0, 9
# More than this share of odd frames is a fault of the whole scan, such as frames out of order.
MOST_ODD_FRAMES = 0.1
# No tracer makes the whole brain jump by this factor and then go on as before, once it has had
# this long. The jump must also be this many times the spread of the changes around it.
LASTING_JUMP, STEADY_SECONDS, JUMP_ABOVE_SPREAD = 1.2, 600.0, 2.0

# --- Blood

# The input must cover this share of the scan. The rest is extrapolated.
LEAST_BLOOD_COVER = 0.8
# A parent fraction, or plasma over whole blood, is carried on to this multiple of its last time.
BLOOD_REACH = 1.5
# Curves flatten with time, so the next sample may come within 30 min, or by this multiple.
FREE_BLOOD_GAP, BLOOD_GAP_FACTOR = 1800.0, 4.0
# A bolus can pass unseen between samples this far apart, if the later is this share of the peak.
LONGEST_STEP_TO_PEAK, NEAR_PEAK = 60.0, 0.75
# No clock is so far out that blood holds tracer this long before the injection.
EARLIEST_BLOOD = 120.0
# Noise takes a parent fraction a little over 1, but never this far. More is percent.
PERCENT_ABOVE = 1.5
# Noise lets the parent fraction's trend rise by less than this over a scan.
MOST_FRACTION_RISE = 0.1
# Plasma over whole blood. Cells hold no less than nothing, and platelet-bound tracers go low.
PLASMA_OVER_BLOOD = (0.02, 5.0)
# No autosampler's calibration is out by the first factor. Its counts agree with a tube within the
# second log, and a comparison of the two that is less certain than that says nothing.
MOST_AUTOSAMPLER_FACTOR, AUTOSAMPLER_AGREES = 3.0, 0.1
# Blood whose middle sample is later than this, and than twice the scan, is not timed in seconds.
LATEST_BLOOD = 5 * 3600.0
# Tubing disperses blood by seconds. A constant above this is in another unit.
MOST_DISPERSION = 60.0
# Once the first pass is over, plasma changes by neither factor from one sample to a near one.
JUMPS_FROM, LARGEST_JUMPS = 170.0, (4.0, 1 / 6)
# More outliers than this, and than a fifth of the samples, are a fault of the whole table.
MOST_OUTLIERS = 2

# --- The blood-free estimate and the input model

# A unit-length area may dip this far below zero, in frames from before the tracer's arrival.
NEGLIGIBLE_NEGATIVE_AREA = 0.01
# Plasma samples describe the tail once the bolus has mixed, and up to a little after the scan.
EARLIEST_SAMPLE_SECONDS, LATEST_SAMPLE_SHARE = 300.0, 1.1
# An input model learns the plasma's tail only from arterial lines that go on well past 5 min.
SHORTEST_LINE_SECONDS = 900.0
# Even a constant infusion of three hours has more of its area in the first five minutes.
LEAST_EARLY_PLASMA_SHARE = 0.001

# --- The template and its regions

# The share by which a head fits better upright than turned by right angles. In simulation, heads
# lead by 0.08 or more, and other bodies by 0.02 or less.
LEAST_ORIENTATION_LEAD = 0.05
# In nats, between the image and the template. A head gives 0.5 or more.
LEAST_HEAD_INFORMATION = 0.1
# The middle of a human head has activity in this share of its surroundings.
LEAST_FULLNESS_OF_A_HEAD = 0.85
# No head is larger or smaller than a typical one by the first factor, along any axis. If such a
# head scores better by the second factor, the header's voxel size is false.
MOST_HEAD_SCALE, WRONG_SIZE_ADVANTAGE = 1.25, 1.08
# Of an adult's brain with its ventricles. Outside it, the header's voxel size is false.
BRAIN_LITRES = (0.85, 2.0)
# With less of the brain in view, its place and size are not determined.
LEAST_BRAIN_COVERAGE = 0.5

# --- The T1w and partial volume

# How well the T1w predicts the PET's detail. Real T1w images give 0.5 with a simulated PET, and
# 0.4 if that has 30% of noise. Another person's head may pass too.
LEAST_DETAIL_AGREEMENT = 0.15
# By which the T1w's mirror image may beat it in that; well above what noise gives a symmetric head.
LARGEST_MIRROR_LEAD = 0.03
# The brain's two ends, each registered alone, stay within a PET's resolution of a true match.
LARGEST_HALF_BRAIN_DRIFT_MM = 4.0
# White matter over cortex, in SDs of a tissue's brightness. A T1w gives 2.5 or more, and a T2w or
# a FLAIR under that name gives none.
LEAST_T1W_CONTRAST = 1.0
# Of the brain. A region that the T1w cuts would pass for a whole one.
LEAST_T1W_COVERAGE = 0.98
# Among several T1w images, one that spans less along an axis, or has longer voxels, comes last.
WHOLE_HEAD_T1W_MM, COARSEST_T1W_MM = 130.0, 2.0
# A nucleus's volume, over that of the atlas's in a brain of the same size. In real T1w images it
# was 0.35 to 1.0, and disease may halve it.
NUCLEUS_VOLUMES = (0.15, 2.0)
# The share of a nucleus that the warp may lay in fluid. In those images it was at most a fifth.
MOST_NUCLEUS_FLUID = 0.5
# Of the brain mask, for partial volume correction, which takes what has no label for fluid. Grey
# and white matter fill 0.65 of an atrophic brain's mask, and grey matter alone about 0.4.
LEAST_LABELLED_SHARE_OF_BRAIN = 0.5

# --- Motion and the image's vessels

# mm. A thinner slab cannot tell a tilt from a change of contrast, so its motion is not estimated.
THINNEST_MOVING_IMAGE = 40.0

# --- Cohorts

# Fits are pooled if their windows' ends lie this near, in seconds and as a share of the scan. One
# late frame more or less, as when one is broken, moves V_T by about 1%.
POOLED_WINDOW_SECONDS, POOLED_WINDOW_SHARE = 360.0, 0.1
# A column with more values than this holds no groups, and every two would be contrasted.
MOST_GROUPS = 12
# A group under this size is tested only against one that is less than twice as large. Welch's test
# finds a false difference in 11% of studies of 2 against 11, and in 7% of 3 against 11. For
# voxels the other may have only one subject more, since 3 against 5 gives 8%.
SMALLEST_UNMATCHED_GROUP = 4


# === Inferences ===

# --- Sidecars, headers and doses

# Scanners correct to the injection or the scan's start. A time this far beyond both is taken for
# a slip, unless decay factors confirm it.
REMOTEST_DECAY_REFERENCE_SECONDS = 1800.0
# The dose's time matters once the nuclide decays by this share between the times that it may be.
DOSE_TIME_MATTERS = 0.02
# Without InjectionStart, a scan that starts later than this cannot show when the injection was.
LATEST_START_WITHOUT_INJECTION_SECONDS = 90.0
# No tracer reaches the head this soon, so a frame that starts earlier lacks some of the uptake.
EARLIEST_ARRIVAL_SECONDS = 15.0
# Of a few such frames, the second holds this many times the first. Late FDG gains a tenth at most.
LEAST_FIRST_RISE = 1.2
# So few MBq are a usual number of mCi, and this SUV is then 37 times a usual one.
MEGABECQUERELS_LIKE_MILLICURIES, SUV_LIKE_MILLICURIES = 30.0, 3.0
# A window that the frames fill less than this is not the one that --suv-window asks for.
LEAST_WINDOW_COVER = 0.5

# --- The brain's curves

# A scan with fewer frames, or a later start, was not meant to follow the tracer's kinetics.
# --models overrules this, and --kinetics all that follow.
FEWEST_DYNAMIC_FRAMES, LATEST_DYNAMIC_START = 8, 300.0
# A longer first frame than the first of these hides much of the rise, but still lies this share
# below the trend of the next three. Beyond the second it can hide all of it, and counts as
# mistimed only in a scan as short as late scans are.
LONG_FIRST_FRAME, VERY_LONG_FIRST_FRAME = 150.0, 360.0
BELOW_TREND_AFTER_INJECTION, LONGEST_LATE_SCAN = 0.03, 3600.0
# A shorter scan misses so much of a slow compartment that V_T is no default result.
SHORTEST_FOR_VOLUME = 1800.0
# In a shorter scan, [11C]DASB still rises as FDG does, and leucine still falls as [11C]PBR28 does.
SHORTEST_FOR_TRAPPING = 2400.0
# The most activity, late over middle, that a reversible tracer keeps in the tissue that clears
# first and in the whole brain. An infusion holds the level up, but only trapping keeps raising it.
MOST_RETAINED, MOST_RETAINED_IF_INFUSED, MOST_RETAINED_IF_SHORT = (0.97, 1.02), (1.3, 1.4), 0.89
# Slopes of the brain's late log activity against log time. A brain that peaked early follows the
# plasma down, so it holds its tracer if it falls by less than the first. One that peaks late is
# trapping it if it rises by more than the second, or at all after about an hour.
PLATEAU_SLOPE, RISING_SLOPE, ABOUT_AN_HOUR = -0.15, 0.2, 3300.0
# A region traps its tracer if this share of its late activity has built up from the tissue that
# clears first, and if its washout surely takes longer than this many times the scan.
TRAPPED_SHARE, SLOWEST_WASHOUT_IN_SCANS = 0.6, 2.0
# Noise can do that in a speck. Regions and voxels are judged only if this share of the brain traps,
# which is about a fifth of the striatum.
LEAST_TRAPPING_TISSUE = 0.003
# One compartment describes a tissue unless BP_ND from all frames differs from that of the late
# frames by this share plus two standard errors. --models MRTM2 overrules it.
MOST_ONE_TISSUE_BIAS = 0.15

# --- Blood: --trust-blood overrules these

# Brain over parent plasma, late in the scan. A brain holds at least its own blood.
BRAIN_OVER_LATE_PLASMA = (0.1, 500.0)
# In these seconds the brain holds at least its blood, and takes up no more than its flow (1/s).
EARLY_UPTAKE_SECONDS, LEAST_EARLY_AREA, FASTEST_UPTAKE = (180.0, 420.0), 0.018, 1.5 / 60
# Most sound blood gives the brain's curve within the first share, and all of four tracers within
# 8%. A carbon-11 PET without its decay correction misses it by over 11%.
GOOD_BLOOD_FIT, POOR_BLOOD_FIT, NO_BLOOD_FIT = 0.03, 0.1, 0.25
# Another clock or decay correction is believed if it leaves under this share of the misfit.
FAR_BETTER_FIT = 0.4
# No artery and line delay the blood by this much.
LONGEST_BLOOD_DELAY = 120.0
# A nuclide that decays faster than this (1/s), as carbon-11 does, shows plainly in a tail.
FAST_DECAY = 0.02 / 60
# As shares of that decay: the fastest late fall of each curve, and the fastest rise of any.
FASTEST_BLOOD_FALL = {"whole_blood": 0.7, "plasma": 0.9, "parent": 1.0}
FASTEST_BLOOD_RISE = 0.6
# Soon after a bolus, sound blood may also fall as this power of time.
STEEPEST_BLOOD_POWER = 1.3
# Likewise: a brain lags this far behind an input in which the decay was left, and one that empties
# faster than the second may have an input that truly vanishes.
BRAIN_LAG, QUICK_WASHOUT = 0.6, 0.7
# By the end of a scan this long, metabolites keep whole blood nearly level.
LEVEL_BLOOD_FROM = 6000.0
# At their peaks, even cells that bind the tracer leave plasma this share of whole blood's activity.
LEAST_PLASMA_AT_PEAK = 0.2
# Plasma is clearly above or below whole blood beyond this log of their ratio.
CLEAR_RATIO = 0.08
# Metabolites have taken over once the parent fraction has fallen by this log.
METABOLISED = 0.18
# Plasma over whole blood follows the parent fraction if it falls by the first share of its fall,
# and if the fraction explains the second share of its variance. A sound ratio that only wanders can
# have that slope by chance.
FOLLOWS_FRACTION, FRACTION_EXPLAINS = 0.6, 0.5
# It is steady if it stays within this log, as it does in plasma's favour for most tracers.
STEADY_RATIO = 0.25

# --- The blood-free estimate and the input model

# The input's shape counts as measured once the scan leaves under this share of the prior's spread.
MEASURED_SHAPE_SPREAD = 0.7

# --- The template and its regions

# A plane that holds this share of the body's abrupt border with zeros is the edge of a field of
# view. The flattest part of a masked brain's surface holds less.
LEAST_SHARE_OF_A_FLAT_CUT = 0.05

# --- Motion and the image's vessels

# A frame shows the head if it correlates so well with its neighbours. Pure noise reaches about 0.1.
LEAST_FRAME_LIKENESS = 0.35
# Seconds. The first pass lasts a minute or two. In longer frames the brain has filled by the end of
# the first, and a vessel's time course is too like the brain's to find it by.
LONGEST_FIRST_PASS_FRAME = 120.0
# In the first ten minutes: two to tell blood from brain, and two so that noise does not decide it.
FEWEST_FIRST_PASS_FRAMES = 4
# Seconds after injection. A scan that begins later has missed much of the first pass.
LATEST_FIRST_PASS_START = 60.0
# Noise SDs of the first-pass image. The brightest specks of pure noise reach about 5.
LEAST_VESSEL_CONTRAST = 7.0

# --- Cohorts

# A covariate of whole numbers with no more values than this is taken for codes, such as sites.
# Categories cost a few degrees of freedom if that is wrong; a slope through codes costs the result.
MOST_COVARIATE_CODES = 6
# An outcome leads the page only if this share of the scans has it, and yields to one of its own
# kind unless the larger share has it.
LEADING_OUTCOME_SHARES = 0.5, 0.8


# === Doubts ===

# --- The brain's curves

# The relative error of V_T for each share of the brain's area that lies before the first frame,
# and for each that lies in a break, times the square of the break's length in log time. Both were
# measured by cutting frames out of 66 real scans of four tracers.
ERROR_OF_LATE_START, ERROR_OF_BREAK = 0.4, 0.04
# That error is a bias, which no cohort averages out. It passes this limit for a start 5 min after
# the injection, or a break of 30 min in the first hour.
LARGEST_UNSEEN_ERROR = 0.02

# --- Blood

# A sample that is off by this factor, and beyond its errors, is left out and named. Sound samples
# of three cohorts lie within 1.7 of the curve.
OUTLIER_FACTOR = 2.0
# An input whose area has a larger relative error is withheld. Real ones have 1 to 3%.
MOST_AREA_ERROR = 0.15
# A delay with a wider 95% interval is no better than none.
WIDEST_DELAY_INTERVAL = 60.0
# No tracer's whole-brain V_T lies outside this, but one whose blood is in the wrong unit does.
PLAUSIBLE_VOLUME = (0.05, 300.0)
# Likewise for Ki, per minute: from a hundredth of the least in use to the brain's blood flow.
PLAUSIBLE_UPTAKE = (2e-4, 1.0)
# A rate constant is identifiable if its relative error is under the first, and has no value if it
# is over the second.
IDENTIFIABLE_ERROR, UNDETERMINED_ERROR = 0.25, 1.0

# --- The blood-free estimate and the input model

# An estimate that may put V_T wrong by this multiple is withheld.
USELESS_ERROR_BOUND = 2.0
# A root mean square misfit of MA1 above this is more than noise and the mixing of tissues explain.
MAX_MA1_MISFIT = 0.08
# Before this share of the scan a curve bends too sharply for a change to be told.
EARLIEST_CHANGE_SHARE = 0.15
# A jump, or a drug's displacement, counts if it is this share of the activity,
MIN_JUMP_SIZE, MIN_DISPLACEMENT_SIZE = 0.08, 0.2
# and if it explains this share of what is not smooth in the curve.
MIN_CHANGE_EXPLAINS = 0.7
# Many tracers clear as fast as fluorine-18 decays. Hardly any keeps up with a nuclide that goes
# through this many half-lives in one scan.
HALF_LIVES_THAT_SHOW_DECAY = 2.0
# Even a slow injection brings the brain to this share of its peak within this time.
ARRIVED_SHARE, LATEST_BRAIN_ARRIVAL_SECONDS = 0.05, 240.0
# Longer frames blur the brain's early uptake, so the input model reads a later, noisier one.
LONGEST_UPTAKE_FRAME_SECONDS = 150.0
# A scan is unlike those that an input model was learnt from if a sample or covariate lies this many
# standard deviations from theirs,
FAR_FROM_LINES = 3.5
# or if it lasts this many times as long as the longest, whose tail is then carried on too far.
LONGEST_REACH_OF_LINES = 1.5

# --- The template and its regions

# Under this correlation of the scan's detail with the fitted template's, the head's outline did
# most of the placing. Noise alone can bring it to 0.2, so it refuses nothing.
WEAK_REGISTRATION_QUALITY = 0.5
# Under it, the mean over the mask, by which relative values are scaled, stands for a part.
WHOLE_BRAIN_COVERAGE = 0.95
# Cut to this share, in 14 real and 4 simulated images, regions erred by a median of 2.5%, and the
# cerebellum by at most 3%. Cut to 0.65, the cerebellum of a fifth simulated one erred by 7%.
LEAST_REGION_COVERAGE = 0.75
# The share of the fitted template's activity that a region may lack. In simulation, regions that
# lacked more lay partly in an enlarged ventricle, and were up to 50% too low.
MOST_REGION_DEFICIT = 0.15

# --- Motion and the image's vessels

# mm. With a larger standard error, a neighbouring frame's pose is the better guess.
LARGEST_POSE_ERROR = 5.0
# mm. A move of half a scanner's resolution between two frames blurs whichever of them it fell in.
BLURRING_MOVE = 2.5
# mm. Beyond a skull's thickness, the attenuation map puts bone and air where there is brain.
ATTENUATION_MISMATCH = 5.0
# The SD of the log scale of image-derived blood, as a share of the log of its spill-out correction.
SPILL_OUT_DOUBT = 0.2
# The SD of the activity that spills into a vessel, as a share of what is taken off for it.
SPILL_IN_DOUBT = 0.15
# A further SD, as a share of the brain's activity, which reaches a vessel's surroundings unevenly.
BRAIN_SPILL_DOUBT = 0.03

# --- Cohorts

# With fewer peers than this, no scan is flagged as unlike them.
FEWEST_PEERS = 5
# Iglewicz and Hoaglin's limit for the modified z-score.
OUTLIER_Z = 3.5
# Blood is compared between so many scans of a tracer. A wrong decay correction changes the late
# fall by the nuclide's decay rate, so a fall is flagged if it is off by this share of that rate.
FEWEST_BLOOD_PEERS, UNLIKE_TAIL = 3, 0.6
# Groups or sessions whose mean free fractions differ by this factor differ as much in V_T.
UNLIKE_FREE_FRACTION = 1.1
# Test and retest are unlike if they differ this many times as much as the median subject's do,
# which is 3.4 SDs of a normal difference.
UNLIKE_RETEST_RATIO = 5.0
# The SD of the error that all of a scan's V_T share through its blood, and that all of its
# 1 + BP_ND share through the reference region. No fit can show either. Both were set from the test
# and retest scans of [11C]MC1.
BLOOD_SCALE_ERROR, REFERENCE_SCALE_ERROR = 0.15, 0.04
# Where fewer of a group have a value t is erratic, and would raise the threshold for all voxels.
LEAST_SHARE_WITH_VOXEL = 0.8

# --- The verdict on an outcome, which withholds nothing

# About the test-retest variability of a good tracer. A standard error, a bound on the estimated
# input's error, or a dependence on the scan's length that is larger would limit a study.
LARGEST_RELIABLE_ERROR = 0.10
# Time stability is judged by a scan of this share of the length.
SHORTER_SCAN_SHARE = 0.75
# A few small regions fail in most scans. When more do, the model does not suit the curves.
LEAST_FITTED_REGION_SHARE = 0.9
