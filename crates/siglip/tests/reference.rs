//! The embeddings of `google/siglip-base-patch16-224` agree with those of its reference implementation. The expected
//! values are every 128th of what `transformers` 5.17 gives.

use lookout_siglip::Siglip;

fn assert_matches(embedding: &[f32], expected: [f32; 6]) {
    let sample: Vec<_> = embedding.iter().step_by(128).collect();
    let is_near = sample.iter().zip(expected).all(|(value, expected)| (*value - expected).abs() < 1e-3);
    assert!(embedding.len() == 768 && is_near, "{sample:?}");
}

#[test]
#[ignore = "needs LOOKOUT_SIGLIP, the folder of the model"]
fn a_picture_and_a_text_get_the_reference_embeddings() {
    let model = Siglip::load(std::env::var("LOOKOUT_SIGLIP").unwrap().as_ref()).unwrap();
    let picture: Vec<_> = (0..224 * 224 * 3usize).map(|at| (at * 7 + at / 672 * at % 13) as u8).collect();
    assert_matches(&model.embed_picture(&picture).unwrap(), [-0.0371, 0.5624, -0.134, 0.123, 0.2808, -0.4558]);
    let text = model.embed_text("A pallet jack, near the café").unwrap();
    assert_matches(&text, [0.8915, 1.6647, -0.2485, -0.2289, 1.1255, -1.6166]);
}
