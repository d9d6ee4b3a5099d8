import pytest

from earmark.formats.display_text import lowercase_continuations
from earmark.formats.registry import render_transcript
from earmark.transcript import Transcript
from tests.support.transcripts import create_segment


def create_transcript(*texts):
    return Transcript([create_segment(index, index + 1, text) for index, text in enumerate(texts)])


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["Men bugun", "Bozorga bordim."], "bozorga bordim."),
        (["Men keldim.", "Bozorga bordim."], "Bozorga bordim."),
        (["Men bugun,", "", "O'qishga bordim."], "o'qishga bordim."),
        (["We met Ann", "And she left."], "and she left."),
        (["We met Ann and", "Bob yesterday."], "Bob yesterday."),
        (["Ann has apples. She likes", "Apples a lot."], "apples a lot."),
        (["It will rain, said Will, and", "Will left."], "Will left."),
        (["Well, then", "I'm leaving."], "I'm leaving."),
        (["It was, say,", "NATO's plan."], "NATO's plan."),
        (["No punctuation here", "The next line"], "The next line"),
    ],
)
def test_only_common_word_that_continues_sentence_is_lowercased(texts, expected):
    assert lowercase_continuations(create_transcript(*texts)).segments[-1].hypothesis.text == expected


def test_edited_text_keeps_capital_of_possible_name():
    transcript = create_transcript("Men bugun", "Toshkentga bordim", "Va qaytdim.")
    edited_spans = {segment.span for segment in transcript.segments}
    assert lowercase_continuations(transcript, edited_spans).text == "Men bugun Toshkentga bordim va qaytdim."


def test_names_in_edited_text_do_not_keep_capitals_of_model():
    transcript = create_transcript("Men Toshkent va O'zbekiston uchun", "O'qishga keldim,", "Toshkent katta.")
    result = lowercase_continuations(transcript, edited_spans={transcript.segments[0].span})
    assert result.text.endswith(" uchun o'qishga keldim, Toshkent katta.")


def test_sentence_continues_only_for_same_speaker_without_long_pause():
    segments = [
        create_segment(0, 1, "We left,", "A"),
        create_segment(1, 2, "And then?", "B"),
        create_segment(2, 3, "And came back", "A"),
        create_segment(30, 31, "The end.", "A"),
    ]
    assert render_transcript(Transcript(segments), "txt", file_name="a.wav", model_name="model") == (
        "A: We left,\nB: And then?\nA: and came back\nA: The end.\n"
    )
