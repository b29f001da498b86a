use super::owner;

#[test]
fn only_a_scratch_folder_has_an_owner() {
    assert_eq!(owner("scratch-412-0"), Some(412));
    assert_eq!(owner("image-412-0"), None);
}
