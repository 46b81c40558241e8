# A picture that an answer rests on.

# The header of the frame. The picture's message on ~/evidence has the same.
std_msgs/Header header
# The picture's id, such as "img7".
string id
# The topic that it came from. Empty for a photo or a drawing.
string camera
# The frame's age when it went to the model. NaN without a camera.
float64 age_s
# When the frame was taken, on the node's wall clock. Zero without a camera.
builtin_interfaces/Time time
# Which way the camera looked, seen from the robot, such as "backward". Empty if TF cannot tell.
string facing
# Where the robot stood then: x and y in metres, and its heading. The frame is empty if TF cannot tell.
string pose_frame
float64 pose_x
float64 pose_y
float64 pose_yaw_deg
# What the model was told of it.
string caption
uint32 width
uint32 height
# "png" or "jpeg".
string format
# The XXH3-128 of the picture's file, in hex.
string digest
