import random
import string
from itertools import pairwise

import pytest

from earmark.alignment.aligner import align_script
from earmark.alignment.alphabet import Alphabet
from earmark.alignment.emissions import Emissions, convert_log_probs
from earmark.alignment.script import parse_script
from earmark.audio.samples import Span, to_samples
from earmark.audio.segmentation import MAX_SEGMENT_SAMPLES
from earmark.formats.alignment_issues import AlignmentIssue
from earmark.languages.registry import get_language
from tests.support.mocks.fake_ctc import EDGE_FRAMES, FRAME_SAMPLES, create_log_probs

FIRST = "the harbor was closed for most of the winter"
SECOND = "nobody could remember a colder january"
THIRD = "fishing boats waited behind the long wall"
UNRELATED = "please bring five green apples to my kitchen"


def align_text(script, spoken_clips, language="en", vocabulary=None):
    """Align `script` with one clip for each token sequence of `spoken_clips`. Return segments and clips."""
    vocabulary = vocabulary or ["", *sorted({token for clip in spoken_clips for token in clip})]
    alphabet = Alphabet(vocabulary, get_language(language))
    clips = []
    spans = []
    for tokens in spoken_clips:
        frame_count = 3 * len(tokens) + 2 * EDGE_FRAMES
        start = spans[-1].end + to_samples(1) if spans else 0
        spans.append(Span(start, start + frame_count * FRAME_SAMPLES))
        clips.append(
            convert_log_probs(create_log_probs(tokens, vocabulary, frame_count), spans[-1], alphabet)
        )
    return align_script(parse_script(script, alphabet), Emissions(clips), spans[-1].end), spans


def align_english(script, spoken_clips=(FIRST, SECOND, THIRD)):
    return align_text(script, spoken_clips, vocabulary=["", " ", *string.ascii_lowercase])[0]


def list_issues(segments):
    return [segment.issue for segment in segments]


def create_sentences(sentence_count, seed):
    generator = random.Random(seed)
    return [
        " ".join("".join(generator.choices(string.ascii_lowercase, k=5)) for _ in range(6))
        for _ in range(sentence_count)
    ]


def test_sentences_get_their_clips_and_keep_their_spelling():
    sentences = [
        "“The harbor was closed – for most of the winter.”",
        "Nobody could remember a cólder January!",
    ]
    segments, spans = align_text(" ".join(sentences), [FIRST, SECOND])
    assert [(segment.text, segment.span, segment.issue) for segment in segments] == [
        (sentence, span, None) for sentence, span in zip(sentences, spans, strict=True)
    ]


@pytest.mark.parametrize(
    ("lines", "expected_issues"),
    [
        ([FIRST, THIRD], [None, AlignmentIssue.MISSING_TEXT, None]),
        ([SECOND], [AlignmentIssue.MISSING_TEXT, None, AlignmentIssue.MISSING_TEXT]),
        ([FIRST, UNRELATED, THIRD], [None, AlignmentIssue.MISMATCH, None]),
        ([FIRST, SECOND, UNRELATED, THIRD], [None, AlignmentIssue.UNSPOKEN_TEXT, None]),
        ([UNRELATED, FIRST, SECOND, THIRD], [AlignmentIssue.UNSPOKEN_TEXT, None, None]),
        ([FIRST, "nobody could think of a colder january", THIRD], [None, AlignmentIssue.MISMATCH, None]),
        ([FIRST, "nobody could a colder january", THIRD], [None, AlignmentIssue.MISMATCH, None]),
    ],
)
def test_differences_are_flagged_without_losing_text(lines, expected_issues):
    segments = align_english("\n".join(lines))
    assert list_issues(segments) == expected_issues
    assert " ".join(segment.text for segment in segments).split() == " ".join(lines).split()


def test_transcript_of_other_recording_is_never_confirmed():
    assert all(list_issues(align_english("\n".join([UNRELATED] * 3))))


def test_numbers_and_foreign_words_match_speech_of_plausible_length():
    spoken_clips = [f"{FIRST} of nineteen eighty four", f"{SECOND} in tokyo", "two thousand and six"]
    segments = align_english(f"{FIRST} of 1984\n{SECOND} in 東京\n2006", spoken_clips)
    assert list_issues(segments) == [None, None, AlignmentIssue.UNVERIFIED]
    year = segments[0].words[-1]
    assert year.end - year.start > to_samples(1)
    assert align_english(f"{FIRST} 4\n{THIRD}")[0].issue == AlignmentIssue.MISMATCH


def test_speaker_labels_leave_text_and_apply_until_next_label():
    script = f"[00:00:01] Ann Lee: {FIRST}\n{SECOND}\nSPEAKER 2:\n{THIRD}\nAnn Lee: he said: {UNRELATED}"
    segments = align_english(script, [FIRST, SECOND, THIRD, f"he said {UNRELATED}"])
    assert [(segment.speaker, segment.text, segment.issue) for segment in segments] == [
        ("Ann Lee", FIRST, None),
        ("Ann Lee", SECOND, None),
        ("SPEAKER 2", THIRD, None),
        ("Ann Lee", f"he said: {UNRELATED}", None),
    ]


def test_wrapped_lines_and_abbreviations_do_not_end_sentences():
    script = "We asked old Dr. Lee about\nthe winter. Nobody could remember."
    segments = align_english(script, ["we asked old dr lee about the winter", "nobody could remember"])
    assert [segment.text for segment in segments] == [
        "We asked old Dr. Lee about the winter.",
        "Nobody could remember.",
    ]


@pytest.mark.parametrize(
    ("language", "sentences", "spoken_clips"),
    [
        (
            "km",
            ["ប្រទេសស៊ុយអែតបានត្រួតត្រាទីក្រុង។", "ក្នុងកំឡុង សង្គ្រាមលោក។"],
            ["ប្រទេស ស៊ុយអែត បាន ត្រួតត្រា ទីក្រុង", "ក្នុង កំឡុង សង្គ្រាម លោក"],
        ),
        (
            "ckb",
            ["كوردستان وڵاتێكي جوانه؟ ", "هەموو ڕۆژێک دەچین."],
            ["کوردستان وڵاتێکی جوانە", "هەموو ڕۆژێک دەچین"],
        ),
        (
            "uz",
            ["Oʻzbekiston go‘zal, ma’no bor. ", "Ўғлим шаҳарда ўқийди."],
            ["o'zbekiston go'zal ma'no bor", "o'g'lim shaharda o'qiydi"],
        ),
    ],
)
def test_orthographic_variants_match_exactly(language, sentences, spoken_clips):
    segments, spans = align_text("".join(sentences), spoken_clips, language)
    assert [(segment.text, segment.span, segment.issue) for segment in segments] == [
        (sentence.strip(), span, None) for sentence, span in zip(sentences, spans, strict=True)
    ]
    assert {word.confidence for segment in segments for word in segment.words} == {1.0}


def test_subword_vocabulary_aligns():
    spoken_clips = [[" the", " har", "bor", " was", " clos", "ed"], [" all", " win", "ter", " long"]]
    segments, spans = align_text("The harbor was closed. All winter long.", spoken_clips)
    assert [(segment.span, segment.issue) for segment in segments] == [(span, None) for span in spans]


def test_unpunctuated_text_is_cut_at_pauses():
    sentences = create_sentences(20, seed=0)
    segments, spans = align_text(" ".join(sentences), sentences)
    assert set(list_issues(segments)) == {None}
    assert max(segment.span.sample_count for segment in segments) <= MAX_SEGMENT_SAMPLES
    assert {segment.span.end for segment in segments} <= {span.end for span in spans}


def test_alignment_recovers_after_passages_longer_than_band():
    sentences = create_sentences(240, seed=1)
    lines = [*sentences[:20], *create_sentences(200, seed=2), *sentences[20:40], *sentences[220:]]
    confirmed_texts = [
        segment.text for segment in align_english("\n".join(lines), sentences) if not segment.issue
    ]
    assert confirmed_texts == [*sentences[:19], *sentences[20:40], *sentences[220:]]


def test_any_script_gives_disjoint_segments_with_all_text():
    generator = random.Random(0)
    tokens = [*FIRST.split(), *THIRD.split(), "12", "(", "—", "[noise]", "東", "end.", "\n", "a"]
    for _ in range(60):
        script = " ".join(["wall", *generator.choices(tokens, k=generator.choice([0, 3, 20, 200]))])
        segments = align_english(
            script, generator.sample([FIRST, SECOND, THIRD, " "], generator.randint(1, 3))
        )
        assert " ".join(segment.text for segment in segments).split() == script.split()
        assert all(segment.span.sample_count > 0 for segment in segments)
        assert all(first.span.end <= second.span.start for first, second in pairwise(segments))
